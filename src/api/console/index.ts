import { Hono } from "hono";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import { type Caller, type Role, hasRole } from "../../core/caller.js";
import { KeywardError, asKeywardError } from "../../core/errors.js";
import { readBody } from "../server/body.js";
import type { RequestGuard } from "../server/request-guard.js";
import { HEADERS, framed, problem, signInPage } from "./frame.js";
import {
  type ConsoleEnv,
  type PageHandler,
  type PageQuery,
  ROOT,
  type PageView,
  type ConsoleContext,
  hrefOf,
} from "./page.js";
import { chainPage } from "./pages/chain.js";
import { executionPage } from "./pages/execution.js";
import { executionsPage } from "./pages/executions.js";
import { overviewPage } from "./pages/overview.js";
import { recordPage } from "./pages/record.js";
import { recordsPage } from "./pages/records.js";
import { ConsoleSessions, VIEWERS, refuseOtherOrigins } from "./session.js";

const MAX_FORM_BYTES = 64 * 1024;
const SEE_OTHER = 303;
const AUDITORS: readonly Role[] = ["audit"];

const PAGES: readonly (readonly [path: string, roles: readonly Role[], page: PageHandler])[] = [
  ["/", VIEWERS, (request) => (hasRole(request.caller, "audit") ? overviewPage : executionsPage)(request)],
  ["/records", AUDITORS, recordsPage],
  ["/records/:writer/:seq{[0-9]{1,15}}", AUDITORS, recordPage],
  ["/chain", AUDITORS, chainPage],
  ["/executions", VIEWERS, executionsPage],
  ["/executions/:id", VIEWERS, executionPage],
  ["*", VIEWERS, () => Promise.reject(new KeywardError("not_found", "There is no such page.", "Check the address."))],
];

const TITLES: Readonly<Record<number, string>> = { 403: "Not permitted", 404: "Not found" };

/** The read-only pages under /console. */
export function createConsole(gate: RequestGuard): Pick<Hono<ConsoleEnv>, "fetch"> {
  const door = new ConsoleSessions(gate);
  const app = new Hono<ConsoleEnv>({ strict: false }).basePath(ROOT);

  function show(visit: ConsoleContext, view: PageView, caller?: Caller): Response {
    const viewer = { caller, hasSession: door.hasSession(visit), path: visit.req.path };
    return visit.html(framed(view, viewer), (view.status ?? 200) as ContentfulStatusCode);
  }

  function showError(thrown: unknown, visit: ConsoleContext, caller?: Caller): Response {
    const error = asKeywardError(thrown);
    const { code, status, message } = error;
    if (status === 500) gate.services.log.error({ code, path: visit.req.path }, message);
    return show(visit, { title: TITLES[status] ?? "This page cannot be shown", body: problem(error), status }, caller);
  }

  async function serve(visit: ConsoleContext, roles: readonly Role[], page: PageHandler): Promise<Response> {
    const caller = await door.identify(visit, roles).catch(ignoreUnauthenticated);
    if (!caller) return sendToSignIn(visit);
    // PostgreSQL cannot hold a NUL, and would answer as if it were down.
    if (visit.req.url.includes("%00"))
      throw new KeywardError("invalid_request", "The URL holds a NUL.", "Remove `%00`.");
    gate.enter();
    try {
      const request = { caller, query: queryOf(visit), params: visit.req.param(), services: gate.services };
      return show(visit, await page(request), caller);
    } catch (error) {
      return showError(error, visit, caller);
    } finally {
      gate.leave();
    }
  }

  async function sendToSignIn(visit: ConsoleContext): Promise<Response> {
    const { pathname, search } = new URL(visit.req.url);
    const ended = door.hasSession(visit) ? "yes" : undefined;
    await door.signOut(visit);
    return visit.redirect(hrefOf("/sign-in", { next: pathname + search, ended }), SEE_OTHER);
  }

  app.use((visit, next) => {
    for (const [name, value] of Object.entries(HEADERS)) visit.header(name, value);
    if (visit.req.method === "POST") refuseOtherOrigins(visit.env.incoming);
    return next();
  });
  app.get("/sign-in", (visit) => {
    const ended = { message: "Your session has ended.", hint: "Sign in again." };
    return visit.html(signInPage(ownPage(visit.req.query("next")), visit.req.query("ended") ? ended : undefined));
  });
  app.post("/sign-in", async (visit) => {
    const form = new URLSearchParams(String(await readBody(visit.env.incoming, MAX_FORM_BYTES)));
    const next = ownPage(form.get("next"));
    try {
      await door.signIn(visit, form.get("token")?.trim() ?? "");
      return visit.redirect(next, SEE_OTHER);
    } catch (error) {
      if (!(error instanceof KeywardError)) throw error;
      // The usual hint speaks of a header.
      const hint = error.hint.includes("Authorization") ? "Check it and try again." : error.hint;
      return visit.html(signInPage(next, { message: error.message, hint }), error.status as ContentfulStatusCode);
    }
  });
  app.post("/sign-out", async (visit) => {
    await door.signOut(visit);
    return visit.redirect(hrefOf("/sign-in"), SEE_OTHER);
  });
  for (const [path, roles, page] of PAGES) app.get(path, (visit) => serve(visit, roles, page));
  app.all("*", (visit) => {
    visit.header("allow", "GET");
    throw new KeywardError("method_not_allowed", "The console is read-only.", "Use GET.");
  });
  return app.onError(showError);
}

/** A field that is given twice shows in its form as a list, so that neither value is dropped unseen. */
function queryOf({ req }: ConsoleContext): PageQuery {
  const fields = Object.entries(req.queries()).map(([key, values]) => [key, values.join().trim()] as const);
  return Object.fromEntries(fields.filter(([, value]) => value !== ""));
}

/** Signing in leads to a page of the console, and never to another site. */
function ownPage(path: string | null | undefined): string {
  return path && /^\/console(\/[\w%-]+)*(\?[!-~]*)?$/.test(path) ? path : ROOT;
}

function ignoreUnauthenticated(error: unknown): undefined {
  if (error instanceof KeywardError && error.code === "unauthenticated") return undefined;
  throw error;
}
