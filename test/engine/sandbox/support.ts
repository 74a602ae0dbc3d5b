import { onTestFinished } from "vitest";
import { createKeyward } from "../../../src/app/keyward.js";
import { parseConfig } from "../../../src/config/index.js";
import { scratch } from "../../support/scratch.js";

/** A playbook that runs these tools one after another, as the steps `start`, `step1` and so on. */
export function playbookOf(tools: object[], keychain: object[] = []) {
  const name = (at: number) => (at === 0 ? "start" : `step${at}`);
  const workflow = tools.map((tool, at) => ({
    step: name(at),
    tool,
    ...(at + 1 < tools.length && { next: name(at + 1) }),
  }));
  return JSON.stringify({
    apiVersion: "noetl.io/v2",
    kind: "Playbook",
    metadata: { name: "code" },
    keychain,
    workflow,
  });
}

/** keyward as a library, with the sandbox required. `trusted` is an authority for it to trust. */
export async function startSandboxed({ engine = {}, ...config }: any = {}, trusted = "") {
  const cwd = scratch({ "trusted.pem": trusted });
  const env = { PATH: process.env.PATH, NODE_EXTRA_CA_CERTS: `${cwd}/trusted.pem` };
  const settings = { ...config, engine: { sandbox: "required", python: "/usr/bin/python3", ...engine } };
  const keyward = await createKeyward(parseConfig(settings, { cwd, env }));
  onTestFinished(() => keyward.close());

  const run = (tools: object[], { keychain, ...request }: any = {}): Promise<any> =>
    keyward.run({ playbook: { content: playbookOf(tools, keychain) }, ...request });
  return {
    keyward,
    run,
    /** What a command printed, or else its error. */
    async sh(command: string, more: object = {}, request: object = {}) {
      const { error, steps } = await run([{ kind: "shell", command, ...more }], request);
      return error ?? steps.start.data.stdout;
    },
    async records(operation: string): Promise<any[]> {
      const { records } = await keyward.audit.list({ operation } as any, { limit: 1_000 } as any);
      return records.toSorted((a: any, b: any) => a.seq - b.seq);
    },
  };
}
