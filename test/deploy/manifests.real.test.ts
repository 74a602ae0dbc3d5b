import { expect, test } from "vitest";
import { startKubernetes } from "../support/kubernetes.js";
import { manifestsIn } from "./support.js";

test(
  "the API server takes the manifests under strict validation, and admits their pods",
  { timeout: 180_000 },
  async () => {
    await using cluster = await startKubernetes();
    const created = [];
    for (const manifest of manifestsIn("deploy/kubernetes/cluster")) created.push(await cluster.create(manifest));
    for (const region of manifestsIn("deploy/kubernetes/cluster/regions")) await cluster.create(region, "&dryRun=All");

    const [server, worker] = created.filter(({ kind }) => kind === "Deployment").map(({ spec }) => spec.template.spec);
    const admit = (spec: object, namespace: string) =>
      cluster.create({ apiVersion: "v1", kind: "Pod", metadata: { name: "pod", namespace }, spec }, "&dryRun=All");
    await expect(admit({ ...server, misspelt: true }, "keyward")).rejects.toThrow("unknown field");
    // A field behind a feature gate that is off would be dropped without a word.
    expect((await admit(worker, "keyward")).spec).toMatchObject({
      hostUsers: false,
      containers: [{ securityContext: { procMount: "Unmasked" } }],
    });

    const labels = { "pod-security.kubernetes.io/enforce": "restricted" };
    await cluster.call("/api/v1/namespaces", { metadata: { name: "restricted", labels } });
    await cluster.call("/api/v1/namespaces/restricted/serviceaccounts", { metadata: { name: "keyward-server" } });
    await admit(server, "restricted");
    const unconfined = { ...worker, serviceAccountName: "keyward-server" };
    await expect(admit(unconfined, "restricted")).rejects.toThrow("violates PodSecurity");

    // The resolver's manifests use the same names, so they go into a namespace of another name.
    const elsewhere = ({ metadata, ...rest }: any) => {
      const key = rest.kind === "Namespace" ? "name" : "namespace";
      return { ...rest, metadata: { ...metadata, [key]: metadata[key].replace("keyward", "small") } };
    };
    const builtIn = ({ apiVersion }: any) => !apiVersion.startsWith("external-secrets.io/");
    const small = [];
    for (const directory of ["deploy/kubernetes", "deploy/kubernetes/examples"]) {
      for (const manifest of manifestsIn(directory).filter(builtIn))
        small.push(await cluster.create(elsewhere(manifest)));
    }
    for (const region of manifestsIn("deploy/kubernetes/regions"))
      await cluster.create(elsewhere(region), "&dryRun=All");
    const [resolver, app] = small.flatMap(({ spec }) => spec?.template?.spec ?? []);
    // The StatefulSet's controller would add this volume.
    const data = { name: "data", persistentVolumeClaim: { claimName: "data-resolver-0" } };
    await admit({ ...resolver, volumes: [...resolver.volumes, data] }, "small");
    expect((await admit(app, "orders")).spec.initContainers).toMatchObject([{ restartPolicy: "Always" }]);
  },
);
