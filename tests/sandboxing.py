"""What the tests of both launchers share."""

import struct

ENDLESS_TREES = {
    "deep": "while 1: os.mkdir('a'); os.chdir('a')",
    "many files": "for i in range(10**9): open(str(i), 'w').close()",
    "many folders": "for i in range(10**9): os.mkdir(str(i))",
    "deep by renaming": "os.mkdir('a')\nwhile 1: os.mkdir('b'); os.rename('a', 'b/a'); os.rename('b', 'a')",
}


def decide(code, arch, number, *arguments):
    """A classic BPF interpreter, so that the filter for the other architecture is tried too."""
    data = struct.pack("<IIQ6Q", number, arch, 0, *arguments, *[0] * (6 - len(arguments)))
    steps, at, value = list(struct.iter_unpack("=HBBI", code)), 0, 0
    while True:
        operation, yes, no, operand = steps[at]
        at += 1
        if operation == 0x06:
            return operand
        if operation in (0x20, 0x54):
            value = struct.unpack_from("<I", data, operand)[0] if operation == 0x20 else value & operand
        else:
            at += yes if (value == operand if operation == 0x15 else value >= operand) else no
