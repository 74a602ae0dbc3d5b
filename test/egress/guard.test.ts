import { once } from "node:events";
import { describe, expect, test } from "vitest";
import { addressFilter, isAddressRange } from "../../src/egress/addresses.js";
import { createNetworkGuard } from "../../src/egress/guard.js";
import { startHttp } from "../support/http.js";

describe("which addresses may be dialled", () => {
  const byDefault = addressFilter({ allow: [], deny: [] });

  test.each([
    ...["169.254.169.254", "169.254.170.2", "168.63.129.16", "100.100.100.200", "192.0.0.192"],
    ...["fe80::1", "FEBF::1%eth0", "fd00:ec2::254", "fd00:0ec2:0:0:0:0:0:23", "fd20:ce::254"],
    ...["::ffff:169.254.169.254", "::ffff:a9fe:a9fe", "::a9fe:a9fe", "64:ff9b::a9fe:a9fe", "2002:a9fe:a9fe::1"],
    "not-an-address",
  ])("%s is refused by default", (address) => expect(byDefault(address)).toBe(false));

  test.each([
    "127.0.0.1",
    "::1",
    "10.1.2.3",
    "169.253.255.255",
    "169.255.0.0",
    "2001:db8::1",
    "fd00::1",
    "64:ff9b::c000:201",
  ])("%s is allowed by default", (address) => expect(byDefault(address)).toBe(true));

  test("the operator can deny more, and allow outranks every refusal", () => {
    const mayDial = addressFilter({
      allow: ["169.254.1.1", "10.0.5.0/24"],
      deny: ["10.0.0.0/8", "127.0.0.0/8", "::1"],
    });
    expect(["169.254.1.1", "10.0.5.9", "::ffff:10.0.5.9"].filter(mayDial)).toHaveLength(3);
    expect(["169.254.1.2", "10.0.6.9", "::ffff:10.0.6.9", "0.0.0.0", "::", "::ffff:0:0"].filter(mayDial)).toEqual([]);
  });

  test("a range must be an address with a prefix that fits it", () => {
    expect(["10.0.0.0/33", "::/129", "10.0.0/8", "example.com", "10.0.0.0/", ""].filter(isAddressRange)).toEqual([]);
    expect(["10.0.0.0/8", "::/0", "::1"].every(isAddressRange)).toBe(true);
  });
});

describe("a guarded connection", () => {
  const strict = createNetworkGuard({ allow: [], deny: ["127.0.0.0/8", "::1"] });
  const refusal = { code: "destination_forbidden" };

  test.each(["127.0.0.1", "localhost", "[::ffff:127.0.0.1]", "0x7f.1", "2130706433"])(
    "HTTP to %s is judged on the address",
    async (host) => {
      await using server = await startHttp(() => ({}));
      const request = { origin: new URL(`http://${host}:${server.port}`), path: "/", method: "GET" };
      const [refusing, open] = [await strict.dispatcher(), await createNetworkGuard().dispatcher()];
      await expect(refusing.request(request)).rejects.toMatchObject(refusal);
      expect(server.requests).toEqual([]);
      if (!host.startsWith("[")) expect((await open.request(request)).statusCode).toBe(200);
      await Promise.all([refusing.destroy(), open.destroy()]);
    },
  );

  test("a socket is refused by address and by name", async () => {
    await using server = await startHttp(() => ({}));
    expect(() => strict.dial("127.0.0.1", server.port)).toThrow(expect.objectContaining(refusal));
    await expect(once(strict.dial("localhost", server.port), "connect")).rejects.toMatchObject(refusal);
    const socket = createNetworkGuard().dial("localhost", server.port);
    await once(socket, "connect");
    socket.destroy();
  });
});
