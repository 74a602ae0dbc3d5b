import { onTestFinished } from "vitest";
import { keyward, serve } from "../support/command.js";
import { startHttp } from "../support/http.js";
import { scratch } from "../support/scratch.js";

const STORED = '{"password":"tulip-42-zebra\\n","id":9007199254740993}';

/** `keyward serve` with the stored credential `db`, entries on it, and a client whose token is `worker-token`. */
export async function serveWorker() {
  const config = {
    region: "eu-west-1",
    keychain: [
      { name: "password", provider: "local", ref: "{{ tenant }}#password" },
      { name: "abroad", kind: "static", map: { token: "abroad-1" }, region: "us-east-1", residency: "strict" },
    ],
    clients: [{ name: "worker", token: "worker-token", roles: ["resolve"], allow: ["**"] }],
  };
  const cwd = scratch({ "keyward.yaml": JSON.stringify(config) });
  await keyward(["credential", "set", "db", "--type", "postgres"], { cwd, input: STORED });
  return serve({ cwd });
}

/** Stands between a caller and `url`, keeps the replies, and lets `change` rewrite a request or a reply. */
export async function relayTo(
  url: string,
  change: { request?: (body: any) => object; reply?: (body: any, earlier: any[]) => object } = {},
) {
  const replies: any[] = [];
  const relay = await startHttp(async ({ url: path, headers, body }, response) => {
    const answer = await fetch(url + path, {
      method: "POST",
      headers: { authorization: headers.authorization ?? "", "content-type": "application/json" },
      body: change.request ? JSON.stringify(change.request(JSON.parse(body))) : body,
    });
    const reply = await answer.json();
    replies.push(reply);
    response.statusCode = answer.status;
    return change.reply?.(reply, replies) ?? reply;
  });
  onTestFinished(relay.stop);
  return { ...relay, replies };
}
