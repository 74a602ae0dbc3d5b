import type { Keyward } from "../keyward.js";

/** What both a tool and the sandbox's network say of a destination that a case does not list. */
export const UNLISTED = /a test calls nothing real/i;

/** The connections that were refused in a case's store, even where the playbook or its code handled the error. */
export async function refusedConnections({ engine: { executions }, audit }: Keyward): Promise<string[]> {
  const messages = new Set<string>();
  for await (const record of audit.records({ operation: ["connection"] })) {
    messages.add(`A test calls nothing real, and code tried ${record.name}.`);
  }
  for (const { execution_id: id } of await executions.list({ limit: Number.MAX_SAFE_INTEGER })) {
    for (let after = 0, more = true; more;) {
      const page = await executions.logs(id, { after });
      for (const { text, failure } of page.entries) {
        // A parent repeats its child's message, after words of its own.
        const start = text.search(UNLISTED);
        if (failure?.code === "destination_forbidden" && start !== -1) messages.add(text.slice(start));
      }
      ({ next: after, more } = page);
    }
  }
  return [...messages].map((message) => `${message} Give it a reply under \`http\`, or stub the step.`);
}
