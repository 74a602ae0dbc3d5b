// What the private network costs: at an execution's first step, and on a large download.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createKeyward, parseConfig } from "../dist/index.js";
import { playbookOf, scratch } from "./support/command.mjs";
import { median, report, timeMs } from "./support/figures.mjs";

const STARTS = 21;
const DOWNLOADS = 5;
const MEBIBYTES = 1_024;

const SERVER = `
const block = Buffer.alloc(2 ** 20, "0123456789abcdef");
const server = require("node:http").createServer((_, response) => {
  response.setHeader("content-length", ${MEBIBYTES} * block.length);
  require("node:stream").Readable.from(Array(${MEBIBYTES}).fill(block)).pipe(response);
});
server.listen(0, "127.0.0.1", () => process.send(server.address().port));
process.on("disconnect", process.exit);`;

const server = spawn(process.execPath, ["-e", SERVER], { stdio: ["ignore", "inherit", "inherit", "ipc"] });
const url = `http://127.0.0.1:${(await once(server, "message"))[0]}`;
const keychain = [{ name: "api", kind: "static", map: { token: "bench-token-0123456789" }, destinations: [url] }];
const open = (isPrivate) =>
  createKeyward(
    parseConfig({ keychain, engine: { sandbox: "required", network: { private: isPrivate } } }, { cwd: scratch() }),
  );
const [shared, relayed] = [await open(false), await open(true)];

async function run(keyward, tool) {
  const result = await keyward.run({ playbook: { content: playbookOf([{ step: "start", tool }]) } });
  if (result.status !== "COMPLETED") throw new Error(result.error?.message);
  return result.steps.start.data;
}

/** In MB/s, as curl counts them. */
async function download(keyward, more = {}) {
  const command = `curl -fsS -o /dev/null -w '%{speed_download}' -H "Authorization: Bearer $AUTH_TOKEN" ${url}`;
  return Number((await run(keyward, { kind: "shell", command, ...more })).stdout) / 1e6;
}

try {
  const step = { kind: "python", code: "result = 1" };
  const starts = [];
  for (let round = 0; round < STARTS; round++) {
    starts.push([await timeMs(() => run(shared, step)), await timeMs(() => run(relayed, step))]);
  }
  const ms = (side) => median(starts.map((pair) => pair[side])).toFixed(0);
  const added = median(starts.map(([without, within]) => within - without));
  report("Milliseconds that the network adds to an execution", added, { atMost: 100 }, `${ms(1)} against ${ms(0)}`);

  const rates = [];
  for (let round = 0; round < DOWNLOADS; round++) {
    rates.push([await download(shared), await download(relayed), await download(relayed, { auth: "api" })]);
  }
  const rate = (side) => median(rates.map((round) => round[side])).toFixed(0);
  const share = (side) => median(rates.map((round) => round[side] / round[0]));
  report(
    "A download through the relay, in direct ones",
    share(1),
    { atLeast: 0.5 },
    `${rate(1)} MB/s against ${rate(0)}`,
  );
  console.log(`       With a placeholder, so parsed and searched: ${share(2).toPrecision(3)} (${rate(2)} MB/s)`);
} finally {
  server.disconnect();
  await Promise.all([shared.close(), relayed.close()]);
}
