import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { scratch } from "./command.mjs";

/** Reading every reply slows wrk down, so only a benchmark that measures no rate asks for this. */
const TALLY = `
failures = {}
function response(status, headers, body)
  if status < 400 then return end
  local cause = status .. " " .. (body:match('"code":"(.-)"') or "no code") .. ": " .. (body:match('"error":"(.-)"') or "")
  failures[cause] = (failures[cause] or 0) + 1
end
function setup(thread) loader = thread end`;

const SUMMARY = `
function done(summary, latency)
  local e = summary.errors
  print("RESULT", summary.requests / summary.duration * 1e6, latency:percentile(99) / 1000,
    e.connect + e.read + e.write, e.status, e.timeout)
  for cause, count in pairs(loader and loader:get("failures") or {}) do print("FAILED", count, cause) end
end`;

/**
 * Gives a function that loads `url` from 32 connections for some seconds. `lua` may define wrk's `request`.
 * A failed request is an error, unless `tally` asks for the failures by cause.
 */
export function loadOn(url, { headers, body, lua = "", tally = false }) {
  const lines = [
    ...Object.entries(headers).map(([key, value]) => `wrk.headers["${key}"] = "${value}"`),
    ...(body ? ['wrk.method = "POST"', `wrk.body = [[${JSON.stringify(body)}]]`] : []),
  ];
  const script = join(scratch({ "load.lua": [...lines, lua, tally ? TALLY : "", SUMMARY].join("\n") }), "load.lua");
  return async (seconds) => {
    const flags = ["-t1", "-c32", `-d${seconds}s`, "--timeout", "10s", "-s", script];
    const { stdout } = await promisify(execFile)("wrk", [...flags, url]);
    const [rate, p99, broken, refused, late] = /RESULT\t(.*)/.exec(stdout)[1].split("\t").map(Number);
    if (tally) {
      const failures = [...stdout.matchAll(/FAILED\t(\d+)\t(.*)/g)].map(([, count, cause]) => [cause, Number(count)]);
      return { rate, failures, unanswered: broken + late, refused };
    }
    if (broken + refused + late > 0) {
      throw new Error(`Of the requests to ${url}, ${broken} broke off, ${refused} were refused and ${late} timed out.`);
    }
    return { rate, p99 };
  };
}
