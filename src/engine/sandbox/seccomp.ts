const [LOAD, JUMP_IF_EQUAL, JUMP_IF_AT_LEAST, RETURN] = [0x20, 0x15, 0x35, 0x06];
const [CALL_NUMBER, ARCHITECTURE, FIRST_ARGUMENT] = [0, 4, 16];
const ALLOW = 0x7fff0000;
const NOT_IMPLEMENTED = 0x50000 + 38;
const FAMILY_NOT_SUPPORTED = 0x50000 + 97;
const AF_VSOCK = 40;
const IO_URING_SETUP = 425;
const X32_CALLS = 0x40000000;

const MACHINES: Partial<Record<NodeJS.Architecture, { architecture: number; socket: number }>> = {
  x64: { architecture: 0xc000003e, socket: 41 },
  arm64: { architecture: 0xc00000b7, socket: 198 },
};

/**
 * A system call filter that refuses `AF_VSOCK`, which leads to a virtual machine's host past any network namespace.
 * io_uring and the 32-bit calls could open such a socket too. Undefined on other processors.
 */
export function socketFilter(): Buffer | undefined {
  const machine = MACHINES[process.arch];
  if (!machine) return undefined;
  // Each is an operation, the instructions to skip if true and if false, and an operand.
  const program = [
    [LOAD, 0, 0, ARCHITECTURE],
    [JUMP_IF_EQUAL, 0, 8, machine.architecture],
    [LOAD, 0, 0, CALL_NUMBER],
    [JUMP_IF_AT_LEAST, 6, 0, X32_CALLS],
    [JUMP_IF_EQUAL, 5, 0, IO_URING_SETUP],
    [JUMP_IF_EQUAL, 0, 2, machine.socket],
    [LOAD, 0, 0, FIRST_ARGUMENT],
    [JUMP_IF_EQUAL, 1, 0, AF_VSOCK],
    [RETURN, 0, 0, ALLOW],
    [RETURN, 0, 0, FAMILY_NOT_SUPPORTED],
    [RETURN, 0, 0, NOT_IMPLEMENTED],
  ] as const;
  const words = program.flatMap(([operation, ifTrue, ifFalse, operand]) => [
    operation | (ifTrue << 16) | (ifFalse << 24),
    operand,
  ]);
  return Buffer.from(new Uint32Array(words).buffer);
}
