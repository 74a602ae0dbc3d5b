import { existsSync, readFileSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";

const manual = readdirSync("docs", { recursive: true, encoding: "utf8" }).filter((file) => file.endsWith(".md"));
const pages = ["README.md", "CHANGELOG.md", ...manual.map((file) => join("docs", file))];

const prose = (page: string) => readFileSync(page, "utf8").replace(/^```.*?^```$/gms, "");

function linksOf(page: string) {
  const targets = [...prose(page).matchAll(/\]\((?!https?:)([^)#\s]*)(?:#([^)\s]+))?\)/g)];
  return targets.map(([, file, anchor]) => ({ page, file: file ? join(dirname(page), file) : page, anchor }));
}

function anchorsOf(page: string) {
  const headings = [...prose(page).matchAll(/^#+ (.*)$/gm)].map(([, heading]) => heading.toLowerCase());
  return headings.map((heading) => heading.replace(/[^\w -]/g, "").replaceAll(" ", "-"));
}

test("every link leads to a file and heading that exist", () => {
  const broken = pages
    .flatMap(linksOf)
    .filter(({ file, anchor }) => !existsSync(file) || (anchor && !anchorsOf(file).includes(anchor)));
  expect(broken).toEqual([]);
});

test("every page can be reached from the README", () => {
  const reached = new Set(["README.md"]);
  for (const page of reached) for (const { file } of linksOf(page)) if (pages.includes(file)) reached.add(file);
  expect(pages.filter((page) => !reached.has(page))).toEqual([]);
});

test("every page that a hint names exists", () => {
  const sources = readdirSync("src", { recursive: true, encoding: "utf8" }).filter((file) => file.endsWith(".ts"));
  const named = sources.flatMap((file) => readFileSync(join("src", file), "utf8").match(/docs\/[\w/-]+\.md/g) ?? []);
  expect(named).toContain("docs/limits.md");
  expect(named.filter((page) => !pages.includes(page))).toEqual([]);
});
