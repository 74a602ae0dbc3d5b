// A million rows between two tables of a real PostgreSQL, by `keyward run`, beside psql piping COPY into psql.
// The command's time includes its start, and its memory is the peak of its whole process.
import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { build } from "esbuild";
import { KEYWARD, playbookOf, scratch } from "./support/command.mjs";
import { median, report } from "./support/figures.mjs";

const ROWS = 1_000_000;
const ROUNDS = 3;
const MAX_MEMORY_MB = 300;

const run = promisify(execFile);
const here = (path) => fileURLToPath(new URL(path, import.meta.url));
const PRINT_PEAK =
  "data:text/javascript,process.on('exit', () => console.error('peak', process.resourceUsage().maxRSS))";
const CHECKSUM = "SELECT count(*) || ' ' || sum(hashtextextended(t::text, 0)) AS sum FROM";

const outfile = here("../.cache/bench/postgres.mjs");
await build({
  entryPoints: [here("../test/support/postgres.ts")],
  outfile,
  bundle: true,
  packages: "external",
  format: "esm",
  platform: "node",
});
const server = await (await import(outfile)).startPostgres({ durable: true });

function bare() {
  const psql = `psql ${server.url()} -qc`;
  return run("sh", ["-c", `${psql} 'COPY orders TO STDOUT' | ${psql} 'COPY copied FROM STDIN'`]);
}

async function keyward(mode) {
  const end = { type: "postgres", auth: "db" };
  const tool = {
    kind: "transfer",
    mode,
    source: { ...end, query: "TABLE orders" },
    target: { ...end, table: "copied" },
  };
  const cwd = scratch({
    "transfer.yaml": playbookOf([{ step: "start", tool }]),
    "fixtures.yaml": JSON.stringify({ entries: { db: server.login } }),
  });
  const args = ["--import", PRINT_PEAK, KEYWARD, "run", "transfer.yaml", "--fixtures", "fixtures.yaml"];
  const { stderr } = await run(process.execPath, args, { cwd });
  return { megabytes: Number(/peak (\d+)/.exec(stderr)[1]) / 1024 };
}

async function measure(copy, expected) {
  await server.query("TRUNCATE copied; CHECKPOINT");
  const started = performance.now();
  const { megabytes } = await copy();
  const seconds = (performance.now() - started) / 1000;
  const [{ sum }] = await server.query(`${CHECKSUM} copied t`);
  if (sum !== expected) throw new Error("The copy differs from its source.");
  return { seconds, megabytes };
}

try {
  await server.query(`
    CREATE TABLE orders AS SELECT n::bigint AS id, md5(n::text) AS customer, (n / 100.0)::numeric(12, 2) AS total,
      timestamptz '2025-01-01' + n * interval '1 second' AS placed, jsonb_build_object('items', n % 7) AS details
    FROM generate_series(1, ${ROWS}) AS n;
    CREATE TABLE copied (LIKE orders, PRIMARY KEY (id))`);
  const [{ sum }] = await server.query(`${CHECKSUM} orders t`);

  const rounds = [];
  for (let round = 0; round < ROUNDS; round++) {
    rounds.push({ bare: await measure(bare, sum), append: await measure(() => keyward("append"), sum) });
  }
  const others = [await measure(() => keyward("replace"), sum), await measure(() => keyward("upsert"), sum)];
  const seconds = (name) => `${median(rounds.map((round) => round[name].seconds)).toFixed(1)} s`;
  const ratio = median(rounds.map((round) => round.append.seconds / round.bare.seconds));
  const peak = Math.max(...[...rounds.map(({ append }) => append), ...others].map(({ megabytes }) => megabytes));
  console.log(
    `${ROWS} rows appended, in bare COPY pipes: ${ratio.toFixed(1)} (${seconds("append")} against ${seconds("bare")})`,
  );
  console.log(`Replaced: ${others[0].seconds.toFixed(1)} s. Upserted: ${others[1].seconds.toFixed(1)} s`);
  report("Peak MB in any mode", peak, { atMost: MAX_MEMORY_MB });
} finally {
  await server.stop();
}
