import { describe, expect, test } from "vitest";
import { freePort } from "../../../scripts/free-port.mjs";
import { parseConfig } from "../../../src/config/index.js";
import { jobKinds } from "../../../src/engine/tools/jobs/index.js";
import { answer } from "../../support/fakes/server.js";
import { startHttp } from "../../support/http.js";
import { startTools } from "./harness.js";

const namespaces = { batch: { service_accounts: ["reports"], config_maps: ["settings"] } };

function tools(jobs?: object) {
  const started = startTools({ extraTools: jobKinds(parseConfig({ jobs }, { env: {} }).jobs) });
  return { ...started, check: (kind: string, fields: any) => started.toolbox.kinds.get(kind)!.check!(fields) };
}

test.each(["container", "script"])("without `jobs`, %s says how to enable it", async (kind) => {
  const { check, run } = tools();
  expect(check(kind, {})).toMatchObject([{ hint: expect.stringContaining("`jobs: {namespaces") }]);
  expect((await run(kind, {})).error.code).toBe("UNAVAILABLE");
});

describe("what the operator does not allow is found by the check, and refused before any request", () => {
  const volume = (source: object) => ({ volumes: [{ name: "v", ...source }] });
  test.each([
    [{ namespace: "kube-system" }, "namespace"],
    [{ service_account: "admin" }, "service_account"],
    [{ env: [{ name: "A", value_from: { secret_name: "db", secret_key: "password" } }] }, "env.0.value_from"],
    [{ env: [{ name: "A", valueFrom: { secretKeyRef: { name: "db" } } }] }, "env.0.valueFrom"],
    [volume({ secret: { secretName: "db" } }), "volumes.0.secret"],
    [volume({ hostPath: { path: "/" } }), "volumes.0.hostPath"],
    [volume({ emptyDir: {}, projected: { sources: [] } }), "volumes.0.projected"],
    [volume({ csi: { driver: "secrets" } }), "volumes.0.csi"],
    [volume({ configMap: { name: "other" } }), "volumes.0.configMap"],
    [volume({ persistentVolumeClaim: { claimName: "settings" } }), "volumes.0.persistentVolumeClaim"],
  ])("%j", async (asked, path) => {
    const { check, run } = tools({ namespaces });
    const container = { image: "alpine:3", ...asked };
    const script = { script: { source: { type: "inline", code: "" } }, job: asked };
    const paths = [...check("container", container), ...check("script", script)].map((found) => found.path.join("."));
    expect(paths).toEqual([path, `job.${path}`]);
    expect((await run("container", container)).error.code).toBe("forbidden");
    expect((await run("script", script)).error.code).toBe("forbidden");
  });

  test("a template passes the check, and a name that is not text does not get past the run", async () => {
    const { check, run } = tools({ namespaces });
    expect(check("container", { image: "a", namespace: "{{ where }}", service_account: "any" })).toEqual([]);
    for (const asked of [{ namespace: 7 }, { service_account: 7 }, volume({ configMap: { name: 7 } })]) {
      expect((await run("container", { image: "a", ...asked })).error.message).toMatch(/must be text/);
    }
  });
});

test("the check refuses the keychain in the Job's spec, and warns that arguments are not expanded", () => {
  const { check } = tools({ namespaces });
  const secret = "{{ keychain.api.token }}";
  expect(check("container", { image: "a", args: [secret, "$(date)"], env: { A: secret } })).toEqual([]);
  expect(
    check("container", { image: secret, node_selector: { a: "{{ token('api') }}" }, args: ["$(HOME)"] }),
  ).toMatchObject([{ path: ["image"] }, { path: ["node_selector"] }, { path: ["args"], severity: "warning" }]);
});

test("what a Secret or an argument cannot carry is refused", async () => {
  const { run } = tools({ namespaces });
  expect((await run("container", { image: "a", env: { A: "x".repeat(2 ** 20 + 1) } })).error.code).toBe("too_large");
  expect((await run("container", { image: "a", args: ["a\0b"] })).error.code).toBe("invalid_value");
});

test.each([
  [{ namespaces: {} }, "must name a namespace"],
  [{ namespaces, server: "http://cluster.example.com" }, "must be an https address"],
  [{ namespaces, server: "https://cluster.example.com", context: "eu" }, "cannot be set together"],
])("the configuration %j is refused", (jobs, message) => {
  expect(() => tools(jobs)).toThrow(message);
});

test("a cluster that is not set up or not there has a coded error", async () => {
  const errorWith = async (jobs: object) =>
    (await tools({ namespaces, ...jobs }).run("container", { image: "a" })).error;
  expect(await errorWith({})).toMatchObject({ code: "CONFIG", hint: expect.stringContaining("`jobs`") });
  const server = `http://127.0.0.1:${await freePort()}`;
  expect(await errorWith({ server, token: "t" })).toMatchObject({ code: "CONN_REFUSED", retryable: true });
});

/** An API server that answers from `special` where that has an answer, and otherwise as if the Job had just ended. */
async function scripted(special: (request: string) => [status: number, body: object] | undefined, fields = {}) {
  const requests: string[] = [];
  const job = { spec: { suspend: true }, status: { conditions: [{ type: "Complete", status: "True" }] } };
  await using server = await startHttp((request, response) => {
    requests.push(
      `${request.method} ${/(jobs|secrets|pods|reviews)\b(?!.*\/(jobs|secrets|pods))/.exec(request.url!)![1]}`,
    );
    const [status, body] = special(requests.at(-1)!) ?? [200, { ...job, items: [] }];
    response.writeHead(status).end(JSON.stringify(body));
  });
  return {
    requests,
    outcome: await tools({ namespaces, server: server.url, token: "t" }).run("container", { image: "a", ...fields }),
  };
}

test("a Job's variables may have 1 MiB together with keyward's own few", async () => {
  const codeOf = async (bytes: number) =>
    (await scripted(() => undefined, { env: { A: "x".repeat(bytes - 1), B: "x" } })).outcome.error?.code;
  expect([await codeOf(2 ** 20 - 128), await codeOf(2 ** 20 + 1)]).toEqual([undefined, "too_large"]);
});

test.each([
  ["10,000 lines", "x\n".repeat(10_000)],
  ["4 MiB", `${"x".repeat(1_023)}\n`.repeat(4_096)],
])("a Job's log of %s is whole, and a longer one is cut", async (_, whole) => {
  const logOf = async (log: string) => {
    await using cluster = await startHttp(({ url }, response) => {
      const { pathname, searchParams } = new URL(url, "http://cluster");
      if (!pathname.endsWith("/log")) {
        return {
          status: { conditions: [{ type: "Complete", status: "True" }] },
          spec: {},
          items: [{ metadata: { name: "pod" } }],
        };
      }
      const tail = log
        .split(/(?<=\n)/)
        .slice(-Number(searchParams.get("tailLines")))
        .join("");
      return response
        .writeHead(200, { "content-type": "text/plain" })
        .end(tail.slice(0, Number(searchParams.get("limitBytes"))));
    });
    const { data } = await tools({ namespaces, server: cluster.url, token: "t" }).run("container", { image: "a" });
    return [data.output.length, data.output_truncated];
  };
  expect([await logOf(whole), await logOf(`${whole}x\n`)]).toEqual([
    [whole.length, false],
    [whole.length, true],
  ]);
});

test("an outage of the API server and an expired login are waited out", async () => {
  const statuses = [503, 429, 401];
  const { outcome, requests } = await scripted((request) =>
    request === "GET pods" && statuses.length > 0 ? [statuses.shift()!, {}] : undefined,
  );
  expect(outcome.status).toBe("success");
  expect(requests.filter((request) => request === "GET pods")).toHaveLength(4);
});

test("a refusal of the Secret is not quoted, and its Job is deleted without having started", async () => {
  const { outcome, requests } = await scripted((request) =>
    request === "POST secrets" ? [400, { message: "A webhook dislikes hunter2." }] : undefined,
  );
  expect(outcome.error.message).toBe("Kubernetes refused to create the Job's Secret (400).");
  expect(requests.slice(-2)).toEqual(["POST secrets", "DELETE jobs"]);
});

test("a time-out says what held the Job up", async () => {
  const pod = {
    status: { phase: "Pending", conditions: [{ reason: "Unschedulable", message: "Insufficient memory." }] },
  };
  const replies: any = { "GET jobs": [200, {}], "GET pods": [200, { items: [pod] }] };
  const { outcome } = await scripted((request) => replies[request], { timeout: "1500ms" });
  expect(outcome.error).toMatchObject({ code: "TIMEOUT", message: expect.stringContaining("Insufficient memory") });
});

test("a quota's conflict is retried, and an image that cannot be pulled is given `start_timeout`", async () => {
  let [job, creations, polls]: any[] = [undefined, 0, 0];
  await using cluster = await startHttp(({ method, url, body }, response) => {
    if (method === "POST" && url.endsWith("/jobs")) {
      return ++creations < 3 ? answer(response, 409, { reason: "Conflict" }) : (job = JSON.parse(body));
    }
    if (url.includes("/log")) return response.writeHead(200, { "content-type": "text/plain" }).end("done");
    if (url.includes("/pods")) {
      const containerStatuses = [{ name: "step", state: { waiting: { reason: "ImagePullBackOff" } } }];
      return { items: [{ metadata: { name: "pod" }, status: { phase: "Pending", containerStatuses } }] };
    }
    if (method !== "GET") return {};
    if (!job) return answer(response, 404, { reason: "NotFound" });
    return { ...job, status: { conditions: ++polls < 3 ? [] : [{ type: "Complete", status: "True" }] } };
  });
  const outcome = await tools({ namespaces, server: cluster.url, token: "t" }).run("container", { image: "a" });
  expect([outcome.error, outcome.data?.output, creations]).toEqual([undefined, "done", 3]);
});
