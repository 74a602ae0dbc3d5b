import { expect, test } from "vitest";
import { playbook } from "../engine/support.js";
import { keyward } from "../support/command.js";
import { startHttp } from "../support/http.js";
import { scratch } from "../support/scratch.js";

test("code gets canned replies over HTTPS, and reaches neither loopback nor the user's configuration", async () => {
  await using real = await startHttp(() => ({ real: true }));
  const files = scratch({
    "p.yaml": playbook(`
workflow:
  - step: start
    tool:
      kind: python
      input: { url: "{{ url }}" }
      code: |
        import urllib.request
        result = urllib.request.urlopen(url).read().decode()`),
    "keyward.yaml": "region: eu-west-1",
  });
  const cases = `
playbook: ${files}/p.yaml
http: [{ url: "https://api.example.com/a", body: canned }]
cases:
  - { name: canned, payload: { url: "https://api.example.com/a" }, expect: { steps: { start: { data: canned } } } }
  - { name: loopback, payload: { url: "${real.url}" }, expect: { error: { message: a test calls nothing real } } }
  - { name: own file, payload: { url: "file://${files}/keyward.yaml" }, expect: { status: FAILED } }
  - { name: wrong cause, payload: { url: "${real.url}" }, expect: { status: FAILED } }`;
  const { stdout } = await keyward(["test", "-"], { cwd: files, input: cases });
  expect(stdout).toContain("4 cases: 3 passed");
  expect(stdout).toMatch(new RegExp(`✗ wrong cause\\n.*code tried \\S+:${new URL(real.url).port}`));
  expect(real.requests).toEqual([]);
});
