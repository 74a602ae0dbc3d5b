"""Checks the hashes of an export, using only what docs/evidence-format.md says."""

import hashlib
import json
import pathlib
import sys

directory = pathlib.Path(sys.argv[1])
manifest = json.loads((directory / "manifest.json").read_bytes())
ends = {chain["writer"]: (chain["first_seq"] - 1, chain["previous"]) for chain in manifest["chains"]}
proofs = {chain["writer"]: chain["proof"] for chain in manifest["chains"] if chain.get("proof")}
starts = {writer: proof["start"] or {"seq": 0, "findings_hash": "0" * 64} for writer, proof in proofs.items()}
findings = {writer: start["findings_hash"] for writer, start in starts.items()}
lines = (directory / "records.jsonl").read_bytes().split(b"\n")[:-1]

for line in lines:
    record = json.loads(line)
    writer = record["writer"]
    if hashlib.sha256(line[:-75] + b"}").hexdigest() != record["hash"]:
        sys.exit(f"bad hash at {record['seq']}")
    if manifest["complete"] and ends[writer] != (record["seq"] - 1, record["previous"]):
        sys.exit(f"bad link at {record['seq']}")
    ends[writer] = (record["seq"], record["hash"])
    if writer in proofs and record["seq"] > starts[writer]["seq"]:
        findings[writer] = hashlib.sha256((findings[writer] + record["hash"]).encode()).hexdigest()

for chain in manifest["chains"]:
    if manifest["complete"] and ends[chain["writer"]] != (chain["last_seq"], chain["last_hash"]):
        sys.exit("bad end")
for writer, proof in proofs.items():
    if findings[writer] != proof["end"]["findings_hash"]:
        sys.exit("bad findings")
for name, digest in manifest["files"].items():
    if hashlib.sha256((directory / name).read_bytes()).hexdigest() != digest:
        sys.exit(f"bad file {name}")
if len(lines) != manifest["count"]:
    sys.exit("bad count")
print(len(lines))
