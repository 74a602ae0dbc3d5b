import { randomUUID } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { parseConfig } from "../../../src/config/index.js";
import { jobKinds } from "../../../src/engine/tools/jobs/index.js";
import { jobNameOf } from "../../../src/engine/tools/jobs/manifests.js";
import { keyward, keywardJson, spawnKeyward } from "../../support/command.js";
import { startKubelet } from "../../support/kubelet.js";
import { startKubernetes } from "../../support/kubernetes.js";
import { scratch } from "../../support/scratch.js";
import { CANARY, toolContract } from "./contract.js";
import { credential, startTools } from "./harness.js";

const NAMESPACE = "keyward-jobs";
const CORE = `/api/v1/namespaces/${NAMESPACE}`;
const JOBS = `/apis/batch/v1/namespaces/${NAMESPACE}/jobs`;
const WAIT = { timeout: 30_000, interval: 25 };

let cluster: Awaited<ReturnType<typeof startKubernetes>>;
let kubelet: Awaited<ReturnType<typeof startKubelet>>;
let jobs: Record<string, unknown>;

// keyward logs in with no more than the Role that deploy/ ships.
beforeAll(async () => {
  cluster = await startKubernetes();
  for (const document of parseAllDocuments(readFileSync("deploy/kubernetes/cluster/jobs.yaml", "utf8"))) {
    await cluster.create(document.toJS());
  }
  await cluster.call("/api/v1/namespaces", { metadata: { name: "keyward" } });
  for (const name of ["default", "reports"]) await cluster.call(`${CORE}/serviceaccounts`, { metadata: { name } });
  const token = await cluster.serviceAccountToken("keyward-worker", undefined, "keyward");
  const namespaces = {
    [NAMESPACE]: { service_accounts: ["reports", "absent"], config_maps: ["settings"], volume_claims: ["data"] },
    keyward: { service_accounts: ["keyward-worker"] },
    default: null,
  };
  jobs = { ...cluster.settings, token, namespaces };
  kubelet = await startKubelet(cluster, NAMESPACE);
});
afterEach(() => expect(kubelet.faults).toEqual([]));
afterAll(async () => {
  await kubelet?.stop();
  await cluster.stop();
});

const bench = (more = {}) => ({
  extraTools: jobKinds(parseConfig({ jobs: { ...jobs, ...more } }, { env: {} }).jobs),
  executionId: randomUUID(),
});
const sh = (script: string, more = {}) => ({ image: "alpine:3", command: ["sh", "-c"], args: [script], ...more });
const python = (code: string, job = {}) => ({ script: { source: { type: "inline", code } }, job });
const holding = (token: string) => ({ auth: credential("bearer", { token }) });
const credentials = holding(CANARY);
const exists = (path: string) => cluster.call(path).then(Boolean, () => false);
const jobPath = (key: string) => `${JOBS}/${jobNameOf({ key })}`;

/** A command that waits until the test lets it go on. */
function gate() {
  const file = join(scratch(), "open");
  return { wait: `until [ -e ${file} ]; do sleep 0.05; done`, open: () => writeFileSync(file, "") };
}

const shared = { bench, shortTimeout: { timeout: "1s" } };
const hard = (fields: any, error: any) => ({ fields, credentials, hard: true, error });

toolContract({
  ...shared,
  kind: "container",
  works: (secret) => ({
    fields: sh(`[ "$AUTH_TOKEN" = '${CANARY}' ] && echo same`),
    credentials: holding(secret),
    data: { status: "completed", exit_code: 0, output: "same\n", output_truncated: false, succeeded: 1 },
  }),
  hangs: () => ({ fields: sh("sleep 600"), credentials, isRunning: kubelet.isRunning }),
  failures: () => [
    { fields: sh("exit 3"), credentials, hard: false, error: { kind: "unknown", code: "EXIT_3" } },
    { fields: sh("exit 137", { image: "greedy:1" }), credentials, hard: false, error: { code: "OOM_KILLED" } },
    hard(sh("exit 143", { image: "late:1" }), { kind: "timeout", code: "TIMEOUT", retryable: true }),
    hard({ image: "alpine:3", command: "ls" }, { kind: "schema", code: "CONFIG" }),
    hard(sh(CANARY, { resources: { limits: { memory: "lots" } } }), { kind: "schema", code: "K8S_400" }),
    hard(sh(CANARY, { volume_mounts: [{ name: "none", mountPath: "/a" }] }), { kind: "schema", code: "K8S_422" }),
    hard(sh(CANARY, { namespace: "default" }), { kind: "auth", code: "K8S_403" }),
  ],
});

toolContract({
  ...shared,
  kind: "script",
  works: (secret) => ({
    fields: python(
      'import json, os, sys\nassert os.environ["AUTH_TOKEN"] == json.loads(sys.argv[1])["token"]\nprint(__name__)',
    ),
    input: { token: CANARY },
    credentials: holding(secret),
    data: { status: "completed", output: "__main__\n" },
  }),
  hangs: () => ({
    fields: python(`import time; time.sleep(600) # ${CANARY}`),
    input: { token: CANARY },
    credentials,
    isRunning: kubelet.isRunning,
  }),
  failures: () => [
    { fields: python("1 / 0"), credentials, hard: false, error: { code: "EXIT_1" } },
    hard({ job: {} }, { code: "CONFIG" }),
    hard(python("pass", { namespace: "kube-system" }), { code: "forbidden" }),
  ],
});

describe("what reaches the cluster", () => {
  test("values arrive exactly, through a Secret that the Job owns and that goes once the journal has the outcome", async () => {
    const odd = `${CANARY} $(AUTH_TOKEN) $$ "\n é`;
    const command = ["sh", "-c", 'printf "%s|" "$1" "$2" "$3" "$ODD" "$EMPTY" "$AUTH_TOKEN"', "sh"];
    const fields = {
      image: "alpine:3",
      command,
      args: [odd, "", 7],
      env: [{ name: "ODD", value: odd }, { name: "EMPTY" }],
    };
    const outcome = await startTools(bench()).run("container", fields, { credentials, key: "exact" });
    expect(outcome.data.output).toBe(`${odd}||7|${odd}||${CANARY}|`);

    const job = await cluster.call(jobPath("exact"));
    expect(JSON.stringify([job, await cluster.call(`${CORE}/pods`)])).not.toContain(CANARY);
    expect(job.spec.template.spec.automountServiceAccountToken).toBe(false);
    const secret = `${CORE}/secrets/${job.metadata.annotations["keyward/secret"]}`;
    expect((await cluster.call(secret)).metadata.ownerReferences).toMatchObject([
      { kind: "Job", uid: job.metadata.uid },
    ]);
    for (const action of outcome.afterJournal) await action();
    expect(await exists(secret)).toBe(false);
    expect((await cluster.call(jobPath("exact"))).spec.ttlSecondsAfterFinished).toBe(300);
  });

  test("the pod has what the step asks for and the operator allows, and no field that keyward does not know", async () => {
    const volumes = [
      { name: "a", emptyDir: { sizeLimit: "1Gi" } },
      { name: "b", configMap: { name: "settings" } },
      { name: "c", persistentVolumeClaim: { claimName: "data", readOnly: true } },
    ];
    const tolerations = [{ key: "batch", operator: "Exists" }];
    const mounts = [{ name: "a", mountPath: "/a" }];
    const fields = sh("true", {
      ...{ volumes, tolerations, volume_mounts: mounts, service_account: "reports", node_selector: { spot: true } },
      ...{ resources: { limits: { cpu: 1 } }, backoff_limit: "2", timeout_seconds: 90, hostNetwork: true },
    });
    expect((await startTools(bench()).run("container", fields)).status).toBe("success");
    const { spec } = kubelet.started.at(-1);
    expect(spec).toMatchObject({ backoffLimit: 2, activeDeadlineSeconds: 90 });
    expect(spec.template.spec).toMatchObject({
      ...{ volumes, tolerations, serviceAccountName: "reports", nodeSelector: { spot: "true" } },
      containers: [{ volumeMounts: mounts, resources: { limits: { cpu: "1" } } }],
    });
    expect(spec.template.spec).not.toHaveProperty("hostNetwork");
  });

  test("keyward's own service account is refused, even where the operator listed it", async () => {
    const fields = sh("true", { namespace: "keyward", service_account: "keyward-worker" });
    const { error } = await startTools(bench()).run("container", fields);
    expect(error).toMatchObject({ code: "forbidden", message: expect.stringContaining("keyward's own") });
  });

  test("a script's dependencies are installed before it runs", async () => {
    const directory = scratch({
      "pip.py": `import pathlib, sys
target, wanted = (pathlib.Path(sys.argv[sys.argv.index(flag) + 1]) for flag in ("--target", "-r"))
(target / "installed.py").write_text(f"names = {wanted.read_text().split()}")`,
    });
    const job = { install_dependencies: ["a==1", "b"], env: { PYTHONPATH: directory, TMPDIR: directory } };
    const { data } = await startTools(bench()).run("script", python("import installed; print(installed.names)", job));
    expect(data.output).toBe("['a==1', 'b']\n");
  });
});

describe("a pod that cannot start", () => {
  test.each([
    [{ image: "absent:1" }, "1s", "IMAGE_PULL", 'Back-off pulling image "absent:1"'],
    [{ image: "huge:1" }, "200ms", "UNSCHEDULABLE", "Insufficient memory"],
    [{ service_account: "absent" }, "200ms", "POD_REFUSED", 'serviceaccount "absent" not found'],
  ])("%j says why, and its Job is deleted", async (fields, start_timeout, code, cause) => {
    const key = randomUUID();
    const { error } = await startTools(bench({ start_timeout })).run("container", sh("true", fields), { key });
    expect(error).toMatchObject({ code, message: expect.stringContaining(cause) });
    expect(await exists(jobPath(key))).toBe(false);
  });
});

describe("logs", () => {
  test("a long one keeps its last lines, and a limit in bytes never leaves half a line", async () => {
    const { data } = await startTools(bench()).run("container", sh("seq 10500"));
    expect(data).toMatchObject({ output: expect.stringMatching(/^501\n[^]*\n10500\n$/), output_truncated: true });
    const small = startTools({ ...bench(), settings: { tool_limits: { output_bytes: 20 } } });
    const cut = await small.run("container", sh('echo first; echo "$AUTH_TOKEN"'), { credentials });
    expect(cut.data).toMatchObject({ output: "first\n", output_truncated: true });
  });

  test("one that cannot be had is a warning", async () => {
    const outcome = await startTools(bench()).run("container", sh("echo lost", { image: "logless:1" }));
    expect(outcome).toMatchObject({ status: "success", data: { output: "", output_truncated: true } });
    expect(outcome.events.at(-1).type).toBe("warning");
  });
});

describe("interruptions", () => {
  test("a shutdown leaves the Job, and the resumed call finds it and masks the token that it started with", async () => {
    const { wait, open } = gate();
    const fields = sh(`${wait}; echo "$AUTH_TOKEN"`);
    const shutdown = new AbortController();
    const before = kubelet.started.length;
    const keys = { key: "again", idempotencyKey: "again" };
    const first = startTools(bench()).run("container", fields, { credentials, ...keys, signal: shutdown.signal });
    await expect.poll(kubelet.isRunning, WAIT).toBe(true);
    shutdown.abort();
    await expect(first).rejects.toBe(shutdown.signal.reason);
    open();
    const second = await startTools(bench()).run("container", fields, { credentials: holding("newer"), ...keys });
    expect(second).toMatchObject({ data: { output: `${CANARY}\n` }, concealed: [CANARY] });
    expect(kubelet.started).toHaveLength(before + 1);
  });

  test("a Job that someone deletes fails its step", async () => {
    const running = startTools(bench()).run("container", sh("sleep 600"), { key: "deleted" });
    await expect.poll(kubelet.isRunning, WAIT).toBe(true);
    await cluster.call(`${jobPath("deleted")}?propagationPolicy=Background`, undefined, "DELETE");
    expect((await running).error.code).toBe("JOB_DELETED");
    await expect.poll(kubelet.isRunning, WAIT).toBe(false);
  });

  function project(script: string) {
    const tool = sh(script, { kind: "container", env: { TOKEN: "{{ keychain.api.token }}" } });
    const playbook = { apiVersion: "noetl.io/v2", kind: "Playbook", metadata: { name: "job", path: "job" } };
    const cwd = scratch({
      "keyward.yaml": JSON.stringify({ jobs, keychain: [{ name: "api", values: { token: CANARY } }] }),
      "job.yaml": JSON.stringify({ ...playbook, workflow: [{ step: "start", tool }] }),
    });
    return { cwd };
  }

  test("after a kill, `resume` finishes the same Job, shows its log masked and removes its Secret", async () => {
    const { wait, open } = gate();
    const options = project(`${wait}; echo "got $TOKEN"`);
    const before = kubelet.started.length;
    const run = spawnKeyward(["run", "job.yaml"], options);
    await expect.poll(kubelet.isRunning, WAIT).toBe(true);
    run.child.kill("SIGKILL");
    await run.ended;
    open();
    const { json, stdout, stderr } = await keywardJson(["resume"], options);
    expect(json).toMatchObject({ status: "COMPLETED", steps: { start: { data: { output: "got [secret]\n" } } } });
    expect(stdout + stderr).not.toContain(CANARY);
    expect(kubelet.started).toHaveLength(before + 1);
    expect(await exists(`${CORE}/secrets/${kubelet.started.at(-1).metadata.annotations["keyward/secret"]}`)).toBe(
      false,
    );
  });

  test("cancelling the execution deletes its Job", async () => {
    const options = project("sleep 600");
    const run = spawnKeyward(["run", "job.yaml"], options);
    await expect.poll(kubelet.isRunning, WAIT).toBe(true);
    const { name, labels } = kubelet.started.at(-1).metadata;
    expect((await keyward(["executions", "cancel", labels["keyward/execution"]], options)).status).toBe(0);
    await run.ended;
    expect(await exists(`${JOBS}/${name}`)).toBe(false);
  });
});
