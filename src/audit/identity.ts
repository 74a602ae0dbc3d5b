import { createPrivateKey, createPublicKey, generateKeyPairSync, randomBytes, sign, verify } from "node:crypto";
import type { Store } from "../store/index.js";
import { retryConflicts } from "../store/statements.js";

const KEY_OWNER = "audit:identity";

/** A store's log has one name and one Ed25519 key. Its writers are `<name>-1`, `<name>-2` and so on. */
export interface LogIdentity {
  readonly name: string;
  /** The raw 32 bytes in base64. */
  readonly publicKey: string;
  sign(message: string): Promise<string>;
}

type KeyedStore = Pick<Store, "database" | "dataKeys">;

interface Row {
  readonly name: string;
  readonly public_key: string;
  readonly private_key: Buffer;
}

/** The private key is under the master key, so whoever can only write to the database cannot sign. */
export async function identityOf(store: KeyedStore): Promise<LogIdentity> {
  const row = await retryConflicts(
    async () => (await store.database.query<Row>("SELECT * FROM audit_identity"))[0] ?? create(store),
  );
  return {
    name: row.name,
    publicKey: row.public_key,
    async sign(message) {
      const key = (await store.dataKeys.open(KEY_OWNER)).decrypt(row.private_key, bindingOf(row));
      return sign(null, Buffer.from(message), createPrivateKey({ key, format: "der", type: "pkcs8" })).toString(
        "base64",
      );
    },
  };
}

export function isPublicKey(text: string): boolean {
  return /^[A-Za-z0-9+/]{43}=$/.test(text);
}

export function isSignedBy(publicKey: string, message: string, signature: string): boolean {
  if (!isPublicKey(publicKey)) return false;
  const x = Buffer.from(publicKey, "base64").toString("base64url");
  const key = createPublicKey({ key: { kty: "OKP", crv: "Ed25519", x }, format: "jwk" });
  return verify(null, Buffer.from(message), key, Buffer.from(signature, "base64"));
}

async function create({ database, dataKeys }: KeyedStore): Promise<Row> {
  const pair = generateKeyPairSync("ed25519", {
    publicKeyEncoding: { format: "der", type: "spki" },
    privateKeyEncoding: { format: "der", type: "pkcs8" },
  });
  const named = {
    name: `log-${randomBytes(4).toString("hex")}`,
    public_key: pair.publicKey.subarray(-32).toString("base64"),
  };
  const { key, save } = await dataKeys.create(KEY_OWNER);
  const row = { ...named, private_key: key.encrypt(pair.privateKey, bindingOf(named)) };
  const sql = "INSERT INTO audit_identity (only_row, name, public_key, private_key) VALUES (1, ?, ?, ?)";
  await database.commit([save, { sql, params: [row.name, row.public_key, row.private_key] }]);
  return row;
}

function bindingOf({ name, public_key }: Omit<Row, "private_key">): string {
  return `the signing key ${public_key} of ${name}`;
}
