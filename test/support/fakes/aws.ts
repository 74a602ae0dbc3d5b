import { FAKE_TOKEN, Versions, answer, startFake } from "./server.js";

const ARN_SUFFIX = "-Xy12Zq";

/** Secrets Manager, with each region's secrets apart, and STS. Names with `forbidden` are denied. */
export async function startFakeAws() {
  const secrets = new Versions<string | Buffer>();
  const server = await startFake((request, response) => {
    const refuse = (type: string) => answer(response, 400, { __type: type, message: "refused" });
    const target = request.headers["x-amz-target"];
    if (!target)
      return answer(response, ...assumeRole(new URLSearchParams(request.body)), { "content-type": "text/xml" });
    const [, keyId, region] = /Credential=([^/]+)\/\d+\/([^/]+)/.exec(request.headers.authorization ?? "") ?? [];
    if (!/^(AKIA|ASIA)FAKE$/.test(keyId)) return refuse("UnrecognizedClientException");
    if (target === "secretsmanager.ListSecrets") return { SecretList: [] };

    const { SecretId, VersionId, VersionStage } = JSON.parse(request.body);
    if (SecretId.includes("forbidden")) return refuse("AccessDeniedException");
    const name = SecretId.startsWith("arn:") ? SecretId.split(":secret:")[1].replace(ARN_SUFFIX, "") : SecretId;
    const key = `${region}:${name}`;
    const value =
      VersionStage === "AWSPREVIOUS" ? secrets.get(key)?.at(-2) : secrets.find(key, VersionId && +VersionId);
    if (value === undefined) return refuse("ResourceNotFoundException");
    return {
      Name: name,
      VersionId: `${secrets.get(key)!.lastIndexOf(value) + 1}`.padStart(32, "0"),
      ...(typeof value === "string" ? { SecretString: value } : { SecretBinary: value.toString("base64") }),
    };
  });

  return {
    ...server,
    settings: { endpoint: server.url, credentials: { access_key_id: "AKIAFAKE", secret_access_key: FAKE_TOKEN } },
    put: (name: string, value: string | Buffer, region = "us-east-1") => ({
      arn: `arn:aws:secretsmanager:${region}:123456789012:secret:${name}${ARN_SUFFIX}`,
      version: `${secrets.add(`${region}:${name}`, value)}`.padStart(32, "0"),
    }),
  };
}

function assumeRole(form: URLSearchParams): [number, string] {
  if (form.get("RoleArn")?.includes("forbidden")) {
    return [403, "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>"];
  }
  const action = form.get("Action");
  const expiration = new Date(Date.now() + Number(form.get("DurationSeconds") ?? 3600) * 1000).toISOString();
  const credentials = `<AccessKeyId>ASIAFAKE</AccessKeyId><SecretAccessKey>assumed-secret-key</SecretAccessKey>
    <SessionToken>assumed-session-token</SessionToken><Expiration>${expiration}</Expiration>`;
  const result = `<${action}Result><Credentials>${credentials}</Credentials></${action}Result>`;
  return [200, `<${action}Response>${result}</${action}Response>`];
}
