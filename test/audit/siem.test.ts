import { describe, expect, test } from "vitest";
import { ocsfEvent } from "../../src/audit/ocsf.js";
import { client, serve } from "../api/support.js";
import { directly } from "../store/support.js";
import { appendAt, appendMany, denial, march, read, testLog } from "./support.js";

const settings = {
  rules: [{ match: "local:db", region: "us-east-1", residency: "strict" }],
  clients: [
    client("siem", { roles: ["audit"] }),
    client("home", { region: "us-east-1", allow: ["db"] }),
    client("abroad", { region: "eu-west-1", allow: ["db"] }),
  ],
};

describe("OCSF", () => {
  test("gives reads as API Activity, and a failed login as Authentication", async () => {
    const api = await serve(settings);
    for (const token of ["home", "abroad", "nobody", "home"]) await api.resolve(token);
    const { body } = await api.call("siem", "GET /v1/audit?format=ocsf&operation=resolve,authentication");
    const [first] = await api.records();
    expect(body.records.slice(0, 3)).toMatchObject([
      {
        class_uid: 6003,
        category_uid: 6,
        type_uid: 600302,
        time: Date.parse(first.time),
        status_id: 1,
        action_id: 1,
        actor: { user: { name: "home" } },
        api: { operation: "resolve", request: { uid: first.request_id } },
        src_endpoint: { ip: "127.0.0.1", zone: "us-east-1" },
        resources: [{ name: "db", uid: "local:db" }],
        metadata: { version: "1.8.0", uid: `${first.writer}:${first.seq}`, profiles: ["security_control"] },
      },
      {
        status_id: 2,
        action_id: 2,
        status_code: "residency_violation",
        status_detail: expect.stringContaining("eu-west-1"),
      },
      {
        class_uid: 3002,
        type_uid: 300201,
        status_id: 2,
        user: { name: "anonymous" },
        src_endpoint: { ip: "127.0.0.1" },
      },
    ]);
  });

  test("leaves out an address that is none", async () => {
    const { audit } = await testLog();
    await audit.append(read({ client_address: "unknown" }));
    const [record] = (await audit.list({})).records;
    expect(JSON.parse(JSON.stringify(ocsfEvent(record))).src_endpoint).toEqual({
      name: "acme-worker",
      zone: "eu-west-1",
    });
  });
});

describe("a cursor", () => {
  test("resumes a poll and a stream over HTTP", async () => {
    const api = await serve(settings);
    const poll = async (query: string) => (await api.call("siem", `GET /v1/audit?operation=resolve&${query}`)).body;
    const stream = async (query: string) =>
      (await api.call("siem", `GET /v1/audit/stream?operation=resolve&${query}`)).text
        .trim()
        .split("\n")
        .flatMap((line) => JSON.parse(line).data ?? []);
    const empty = await poll("");
    for (const token of ["home", "abroad"]) await api.resolve(token);
    const page = await poll(`cursor=${empty.resume_cursor}`);
    expect(page.records).toHaveLength(2);
    expect((await poll(`cursor=${page.resume_cursor}`)).records).toEqual([]);
    const [event] = await stream("format=ocsf");
    expect(await stream(`cursor=${event.unmapped.cursor}`)).toEqual([page.records[1]]);
  });

  test("keeps the `since` that it began with", async () => {
    const { audit } = await testLog();
    for (const day of [1, 2, 3, 4]) await appendAt(audit, march(day), read({ name: `day${day}` }));
    const { resume_cursor: cursor } = await audit.list({ since: march(2) }, { limit: 1 });
    const { records } = await audit.list({ since: march(4) }, { cursor });
    expect(records.map(({ name }) => name)).toEqual(["day3", "day4"]);
  });

  test("is refused where going on would leave a gap", async () => {
    const [{ audit, store }, other] = [await testLog(), await testLog()];
    for (const day of [1, 2, 3]) await appendAt(audit, march(day), denial());
    await appendMany(other.audit, 3);
    const cursorAfter = async (limit: number) => (await audit.list({}, { limit })).resume_cursor;
    const [early, late] = [await cursorAfter(1), await cursorAfter(3)];
    await expect(other.audit.list({}, { cursor: early })).rejects.toThrow("not in this log");
    await store.database.commit([{ sql: "DELETE FROM audit_records WHERE seq < 3" }]);
    await expect(audit.list({}, { cursor: early })).rejects.toThrow(/records 2 to 2 .* pruned/);
    await store.database.commit([{ sql: "UPDATE audit_records SET seq = 2" }]);
    await expect(audit.list({}, { cursor: late })).rejects.toThrow("now ends at 2");
  });
});

test.each([{}, { outcome: ["denied" as const] }])(
  "a cursor is refused once a restored chain has grown past it, under %j",
  async (filter) => {
    const { audit, directory } = await testLog();
    await appendMany(audit, 3);
    const { resume_cursor: cursor } = await audit.list(filter);
    expect((await audit.list(filter, { cursor })).records).toEqual([]);
    await audit.close();
    directly(directory).exec("DELETE FROM audit_records WHERE seq > 1; DELETE FROM audit_checkpoints");
    const restored = (await testLog({ directory })).audit;
    await appendMany(restored, 5);
    await expect(restored.list(filter, { cursor })).rejects.toThrow("now another record");
  },
);
