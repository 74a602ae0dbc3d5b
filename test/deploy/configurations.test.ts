import { readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { loadConfig, parseConfig } from "../../src/config/index.js";
import { mapValues } from "../../src/core/json.js";
import { serve } from "../api/support.js";
import { keyward } from "../support/command.js";
import { startFakeVault } from "../support/fakes/vault.js";
import { scratch } from "../support/scratch.js";
import { manifestsIn } from "./support.js";

const { services } = parse(readFileSync("deploy/compose/compose.yaml", "utf8"), { merge: true });

test.each(["server-us", "worker-us", "server-eu", "worker-eu"])("Compose's %s loads its configuration", (name) => {
  const { environment: env, networks } = services[name];
  const config = loadConfig({ cwd: "deploy/compose", env });
  expect(config).toMatchObject({ warnings: [], region: expect.stringMatching(`^${networks[0]}-`) });
  expect(Object.keys(env).filter((key) => key.includes("VAULT"))).toEqual([`${networks[0].toUpperCase()}_VAULT_TOKEN`]);
});

test("Compose's admin can start its playbook in the US, and its step runs in Europe", async () => {
  const cwd = scratch();
  const config = parse(readFileSync("deploy/compose/keyward.yaml", "utf8"));
  const onOneHost = { ...config, store: undefined, master_key: undefined };
  onOneHost.engine.temporal.address = "127.0.0.1:1";
  writeFileSync(join(cwd, "keyward.yaml"), JSON.stringify(onOneHost));
  const args = ["explain", resolve("deploy/compose/orders.yaml"), "--client", "admin", "--json"];
  const { status, stdout } = await keyward(args, { cwd, env: { KEYWARD_REGION: "us-east-1", ADMIN_TOKEN: "admin" } });
  expect(status).toBe(0);
  expect(stdout).toMatch(/"runs_in":[\s[]*"eu-west-1"/);
});

test.each(manifestsIn("deploy/kubernetes/cluster/regions"))(
  "the cluster's configuration loads with $data",
  ({ data: env }) => {
    const manifests = manifestsIn("deploy/kubernetes/cluster");
    const config = parseConfig(manifests.find(({ kind }) => kind === "ConfigMap").data["keyward.yaml"], { env });
    expect(config).toMatchObject({ warnings: [], region: env.KEYWARD_REGION });
    const roles = manifests.filter(({ kind }) => kind === "Role");
    expect([...config.jobs!.namespaces.keys()]).toEqual(roles.map(({ metadata }) => metadata.namespace));
  },
);

test("the manifests name the image of this version", () => {
  const { version } = JSON.parse(readFileSync("package.json", "utf8"));
  const manifests = ["", "/cluster", "/examples"].flatMap((directory) => manifestsIn(`deploy/kubernetes${directory}`));
  expect(JSON.stringify(manifests).match(/"image":"keyward[^"]*"/g)).toEqual(
    Array(4).fill(`"image":"keyward:${version}"`),
  );
});

test("the regions' resolvers broker what is shared, keep the rest at home, and serve the sidecar's template", async () => {
  const [eu, us] = manifestsIn("deploy/kubernetes/regions").map(({ data }) => data["keyward.yaml"]);
  for (const text of [eu, us]) expect(parseConfig(text, { env: {} }).warnings).toEqual([]);
  const vault = await startFakeVault();
  onTestFinished(vault.stop);
  vault.put("secret/eu/shared/partner", { token: "partner-token" });
  vault.put("secret/us/apps/orders/db", { user: "orders", password: "orders-password" });

  /** The configuration as it is shipped, with this machine's addresses and a token in place of the pod's. */
  function start(text: string, brokerUrl: string, more: object[] = []) {
    const { tls, master_key, listen, region, brokers, keychain, clients, ...shipped } = parse(text);
    const [{ oidc, ...pods }, ...others] = clients;
    const env = { BROKER_TOKEN: "peer", PEER_TOKEN: "peer", AUDITOR_TOKEN: "auditor", PROMETHEUS_TOKEN: "metrics" };
    const settings = {
      ...shipped,
      region,
      providers: { vault: { token: vault.settings.token, regions: { [region]: { address: vault.url } } } },
      brokers: mapValues(brokers, (broker: any) => ({ ...broker, url: brokerUrl })),
      keychain: [...keychain, ...more],
      clients: [{ ...pods, token: "pod", workload: { namespace: "orders" } }, ...others],
    };
    return serve(settings, { env });
  }
  const home = await start(eu, vault.url);
  const abroad = await start(us, home.url, [{ name: "eu_db", provider: "vault", ref: "secret/eu/apps/orders/db" }]);
  await expect(abroad.keyward.resolve("eu_db")).rejects.toMatchObject({ code: "residency_violation" });

  const { data } = manifestsIn("deploy/kubernetes/examples").find(({ kind }) => kind === "ConfigMap");
  const cwd = scratch({ ...data, "partner.j2": "{{ keychain.eu_partner_api }}" });
  const templates = ["--template", "db.env.j2:db.env", "--template", "partner.j2:partner"];
  const { stderr } = await keyward(["agent", ...templates, "--once", "--url", abroad.url], {
    cwd,
    env: { KEYWARD_TOKEN: "pod" },
  });
  expect(stderr).not.toContain("error");
  expect(["db.env", "partner"].map((file) => readFileSync(`${cwd}/${file}`, "utf8"))).toEqual([
    "PGUSER=orders\nPGPASSWORD=orders-password\n",
    "partner-token",
  ]);
  expect(await abroad.records()).toContainEqual(
    expect.objectContaining({ name: "eu_partner_api", outcome: "brokered" }),
  );
});
