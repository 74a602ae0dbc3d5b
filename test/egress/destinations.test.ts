import { expect, test } from "vitest";
import { destinationList } from "../../src/core/destination.js";
import { allowsDestination } from "../../src/egress/destinations.js";

test.each([
  ["https://api.example.com", "https://API.example.com.:443/v1?x", true],
  ["https://api.example.com", "http://api.example.com", false],
  ["https://api.example.com", "https://api.example.com:8443", false],
  ["https://api.example.com", "https://api.example.com.other.test", false],
  ["https://api.example.com", "https://api.example.com@other.test", false],
  ["https://*.example.com", "https://a.b.example.com", true],
  ["https://*.example.com", "https://badexample.com", false],
  ["db.example.com:5432", "postgresql://DB.example.com/app", true],
  ["db.example.com:5432", "postgres://db.example.com:6432", false],
  ["api.example.com:443", "https://api.example.com", true],
  ["api.example.com:443", "http://api.example.com:443", false],
  ["api.example.com:8443", "http://api.example.com:8443", false],
  ["api.example.com:80", "http://api.example.com", true],
  ["http://api.example.com:443", "http://api.example.com:443", true],
  ["[::1]:8080", "http://[0:0::1]:8080", true],
])("%s admits %s: %s", (allowed, url, expected) => {
  expect(allowsDestination({ destinations: [[allowed]] }, new URL(url))).toBe(expected);
});

test("a destination must be in every list; no list admits all, and an empty one nothing", () => {
  const url = new URL("https://a.test");
  const lists = [
    [],
    [[]],
    [["https://a.test"], ["https://b.test"]],
    [["https://a.test"], ["https://b.test", "a.test:443"]],
  ];
  expect(lists.map((destinations) => allowsDestination({ destinations }, url))).toEqual([true, false, false, true]);
});

test.each(["example.com", "https://example.com/v1", "https://user@example.com", "*", "https://a*.example.com", ""])(
  "%j is refused as a destination",
  (text) => expect(destinationList.safeParse([text]).success).toBe(false),
);
