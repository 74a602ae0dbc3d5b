import { Hono } from "hono";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import { type Caller, type Role, hasRole } from "../../core/caller.js";
import { KeywardError, asKeywardError, ignoring } from "../../core/errors.js";
import type { HttpContext, HttpEnv, ServerParts } from "../endpoint.js";
import { findExecution } from "../execution-scope.js";
import { readUnauthenticatedBody } from "../server/body.js";
import { downloadHeaders } from "../server/download.js";
import { namingDamage } from "./damage.js";
import { DOWNLOADS, type DownloadHandler, responseOf } from "./downloads.js";
import { HEADERS, framed, problem, signInPage } from "./frame.js";
import { type PageHandler, type PageQuery, type PageRequest, ROOT, type PageView, hrefOf } from "./page.js";
import { chainPage } from "./pages/chain.js";
import { executionPage } from "./pages/execution.js";
import { executionsCsv, executionsPage } from "./pages/executions.js";
import { overviewPage } from "./pages/overview.js";
import { recordPage } from "./pages/record.js";
import { recordsPage } from "./pages/records.js";
import { schedulesPage } from "./pages/schedules.js";
import { ConsoleSessions, VIEWERS, refuseOtherOrigins } from "./session.js";

const SEE_OTHER = 303;
const AUDITORS: readonly Role[] = ["audit"];

const PAGES: readonly (readonly [path: string, roles: readonly Role[], page: PageHandler])[] = [
  [
    "/",
    VIEWERS,
    (request) => (hasRole(request.caller, "audit") ? namingDamage("Overview", overviewPage) : executionsPage)(request),
  ],
  ["/records", AUDITORS, namingDamage("Records", recordsPage)],
  ["/records/:writer/:seq{[0-9]{1,15}}", AUDITORS, namingDamage("Record", recordPage)],
  ["/chain", AUDITORS, namingDamage("Chain", chainPage)],
  ["/executions", VIEWERS, executionsPage],
  ["/executions/:id", VIEWERS, executionPage],
  ["/schedules", VIEWERS, schedulesPage],
  ["*", VIEWERS, () => Promise.reject(new KeywardError("not_found", "There is no such page.", "Check the address."))],
];

const TITLES: Readonly<Record<number, string>> = { 403: "Not permitted", 404: "Not found" };

/** The read-only pages under /console. */
export function createConsole({ guard }: ServerParts): Pick<Hono<HttpEnv>, "fetch"> {
  const sessions = new ConsoleSessions(guard);
  const app = new Hono<HttpEnv>({ strict: false }).basePath(ROOT);

  function show(context: HttpContext, view: PageView, caller?: Caller): Response {
    const viewer = { caller, hasSession: sessions.hasSession(context), path: context.req.path };
    if (view.refreshSeconds !== undefined) context.header("refresh", String(view.refreshSeconds));
    return context.html(framed(view, viewer), (view.status ?? 200) as ContentfulStatusCode);
  }

  function showError(thrown: unknown, context: HttpContext, caller?: Caller): Response {
    const error = asKeywardError(thrown);
    const { code, status, message } = error;
    if (status === 500) guard.services.log.error({ code, path: context.req.path }, message);
    return show(
      context,
      { title: TITLES[status] ?? "This page cannot be shown", body: problem(error), status },
      caller,
    );
  }

  async function serve(
    context: HttpContext,
    roles: readonly Role[],
    page: (request: PageRequest) => Promise<PageView | Response>,
  ): Promise<Response> {
    const caller = await sessions.identify(context, VIEWERS).catch(ignoring("unauthenticated"));
    if (!caller) return sendToSignIn(context);
    try {
      // The guard refuses and records it. The page of the refusal still has the caller's tabs.
      if (!roles.some((role) => hasRole(caller, role))) await sessions.identify(context, roles);
      const request = { caller, query: queryOf(context), params: context.req.param(), services: guard.services };
      const answer = await guard.inSlot(() => page(request));
      return answer instanceof Response ? answer : show(context, answer, caller);
    } catch (error) {
      return showError(error, context, caller);
    }
  }

  function serveDownload(context: HttpContext, roles: readonly Role[], download: DownloadHandler): Promise<Response> {
    return serve(context, roles, async (request) =>
      responseOf(await download(request, context.env.incoming), context.req.raw.signal),
    );
  }

  async function sendToSignIn(context: HttpContext): Promise<Response> {
    const { pathname, search } = new URL(context.req.url);
    const ended = sessions.hasSession(context) ? "yes" : undefined;
    await sessions.signOut(context);
    return context.redirect(
      hrefOf("/sign-in", { next: context.req.method === "POST" ? ROOT : pathname + search, ended }),
      SEE_OTHER,
    );
  }

  app.use((context, next) => {
    for (const [name, value] of Object.entries(HEADERS)) context.header(name, value);
    if (context.req.method === "POST") refuseOtherOrigins(context.env.incoming);
    return next();
  });
  app.get("/sign-in", (context) => {
    const ended = { message: "Your session has ended.", hint: "Sign in again." };
    return context.html(signInPage(ownPage(context.req.query("next")), context.req.query("ended") ? ended : undefined));
  });
  app.post("/sign-in", async (context) => {
    const form = new URLSearchParams(String(await readUnauthenticatedBody(context.env.incoming)));
    const next = ownPage(form.get("next"));
    try {
      await sessions.signIn(context, form.get("token")?.trim() ?? "");
      return context.redirect(next, SEE_OTHER);
    } catch (error) {
      if (!(error instanceof KeywardError)) throw error;
      // The usual hint names the Authorization header, which a form does not send.
      const hint = error.hint.includes("Authorization") ? "Check it and try again." : error.hint;
      return context.html(signInPage(next, { message: error.message, hint }), error.status as ContentfulStatusCode);
    }
  });
  app.post("/sign-out", async (context) => {
    await sessions.signOut(context);
    return context.redirect(hrefOf("/sign-in"), SEE_OTHER);
  });
  app.get("/executions/:id/outputs/:name{.+}", (context) => serve(context, VIEWERS, outputFile));
  for (const [method, name, download] of DOWNLOADS) {
    app.on(method, `/download/${name}`, (context) => serveDownload(context, AUDITORS, download));
  }
  app.get("/download/executions", (context) => serveDownload(context, VIEWERS, executionsCsv));
  for (const [path, roles, page] of PAGES) app.get(path, (context) => serve(context, roles, page));
  app.all("*", (context) => {
    context.header("allow", "GET");
    throw new KeywardError("method_not_allowed", "The console is read-only.", "Use GET.");
  });
  return app.onError(showError);
}

async function outputFile({ caller, params: { id = "", name = "" }, services }: PageRequest): Promise<Response> {
  await findExecution(services.engine, caller, id, "audit");
  const file = await services.engine.executions.output(id, name);
  return new Response(ReadableStream.from(file.content), { headers: downloadHeaders(file) });
}

/** A field that is given twice shows in its form as a list, so that neither value is silently dropped. */
function queryOf({ req }: HttpContext): PageQuery {
  const fields = Object.entries(req.queries()).map(([key, values]) => [key, values.join().trim()] as const);
  return Object.fromEntries(fields.filter(([, value]) => value !== ""));
}

/** Signing in leads to a page of the console, and never to another site. */
function ownPage(path: string | null | undefined): string {
  return path && /^\/console(\/[\w%-]+)*(\?[!-~]*)?$/.test(path) ? path : ROOT;
}
