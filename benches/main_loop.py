"""Counts the instructions in the main loop of implicit_gemm, as compiled for AMD GPUs.

It needs clang and llvm-objdump, and no GPU. A count is not a time. The script fails if a loop
misses its target. Forward's on gfx942 is half of what Composable Kernel spends on the same tile.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

SETS = """
sets:
  - name: cdna
    arch: [gfx90a, gfx942, gfx950]
    signature: { op: "*" }
    algorithm: { tile: 128x256x32, wave: 2x2x1, warp: 32x32x16, pipeline: compv3 }
  - name: rdna
    arch: [gfx1100, gfx1201]
    signature: { op: "*" }
    algorithm: { tile: 128x128x32, wave: 4x2x1, warp: 32x32x16, pipeline: compv4 }
"""
ARCHS = "gfx90a,gfx942,gfx950,gfx1100,gfx1201"
# The steps that one refill of backward-weight's table serves: 256 threads over a K of 32.
STEPS_PER_REFILL = 8


@dataclass(frozen=True)
class Target:
    """A loop's matrix instructions, and the most other instructions and registers it may have."""

    multiplies: int
    others: int
    registers: int


# The backward directions may take about a quarter more than forward.
TARGETS = {
    ("gfx942", "forward"): Target(32, 65, 230),
    ("gfx942", "bwd_data"): Target(32, 80, 256),
    ("gfx942", "bwd_weight"): Target(32, 80, 256),
    ("gfx1100", "bwd_data"): Target(16, 116, 256),
    ("gfx1100", "bwd_weight"): Target(16, 116, 256),
    ("gfx1201", "bwd_data"): Target(16, 100, 256),
    ("gfx1201", "bwd_weight"): Target(16, 100, 256),
}

# The first prefix that fits names an instruction's kind.
KINDS = {
    "matrix": ("v_mfma", "v_wmma"),
    "LDS": ("ds_",),
    "loads": ("buffer_", "global_"),
    "vector": ("v_",),
    "scalar": ("",),
}
INSTRUCTION = re.compile(r"^\t(\w+) *(\S*).*// ([0-9A-F]+):", re.MULTILINE)
BRANCH_RANGE = 1 << 16


@dataclass(frozen=True)
class Loop:
    """The main loop of one instance."""

    arch: str
    direction: str
    tile: str
    registers: int
    kinds: Counter[str]
    # The instructions outside the loop that refill its table, for a tile with one tap.
    refill: int

    @property
    def others(self) -> int:
        return self.kinds.total() - self.kinds["matrix"]

    def meets(self, target: Target) -> bool:
        return (
            self.kinds["matrix"] == target.multiplies
            and self.others <= target.others
            and self.registers <= target.registers
        )


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def kind_of(name: str) -> str:
    # The fp32 MFMA is gfx90a's rare path, which lies behind the loop and branches back into it.
    if name.startswith("v_mfma") and name.endswith("f32"):
        return "vector"
    return next(kind for kind, prefixes in KINDS.items() if name.startswith(prefixes))


def main_loop(assembly: str) -> tuple[Counter[str], int]:
    """The kinds in the tightest loop that multiplies, and the length of its refill."""
    lines = {
        int(at, 16): (name, operand)
        for name, operand, at in INSTRUCTION.findall(assembly)
    }
    # A branch counts words from the next instruction, in 16 bits with a sign.
    half = BRANCH_RANGE // 2
    branches = {
        at: at + 4 + 4 * ((int(operand) + half) % BRANCH_RANGE - half)
        for at, (name, operand) in lines.items()
        if "branch" in name
    }

    def names(start: int, end: int) -> list[str]:
        return [name for at, (name, _) in lines.items() if start <= at <= end]

    loops = {
        (start, end): Counter(map(kind_of, names(start, end)))
        for end, start in branches.items()
        if start <= end
    }
    start, end = max(loops, key=lambda it: (loops[it]["matrix"], -loops[it].total()))

    # A detour leaves the loop and jumps back into it. Only a refill has barriers.
    returns = [at for at, to in branches.items() if start <= to <= end < at]
    detours = [
        names(to, min((back for back in returns if back >= to), default=0))
        for at, to in branches.items()
        if start <= at <= end < to
    ]
    refills = [len(it) for it in detours if any("barrier" in name for name in it)]
    return loops[start, end], max(refills, default=0)


def measure(tileconv: str, objdump: str, folder: Path) -> list[Loop]:
    (folder / "sets.yaml").write_text(SETS)
    output_of(
        tileconv,
        "build",
        folder / "sets.yaml",
        "--arch",
        ARCHS,
        "--out",
        folder / "bundle",
    )
    loops = []
    for line in output_of(
        tileconv, "list", "--bundle", folder / "bundle", "--json"
    ).splitlines():
        instance = json.loads(line)
        name, arch = instance["name"], instance["arch"]
        [code] = (folder / "bundle" / arch).glob(f"{name}-*.hsaco")
        kinds, refill = main_loop(
            output_of(objdump, f"--disassemble-symbols={name}", code)
        )
        tile = "x".join(map(str, instance["tile"]))
        loops.append(
            Loop(arch, instance["op"], tile, instance["registers"], kinds, refill)
        )
    return loops


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--tileconv", default="target/debug/tileconv", help="the command"
    )
    parser.add_argument("--objdump", default="llvm-objdump-22", help="the disassembler")
    args = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory() as folder:
            loops = measure(args.tileconv, args.objdump, Path(folder))
    except (OSError, subprocess.CalledProcessError) as error:
        parser.exit(1, f"{error}; see --tileconv and --objdump\n")

    heads = [
        "architecture",
        "direction",
        "tile",
        *KINDS,
        "all but matrix",
        "with refills",
        "registers",
    ]
    print(f"| {' | '.join(heads)} |\n{'| --- ' * len(heads)}|")
    for loop in loops:
        spread = loop.others + round(loop.refill / STEPS_PER_REFILL)
        counts = [
            *(loop.kinds[kind] for kind in KINDS),
            loop.others,
            spread,
            loop.registers,
        ]
        print(
            f"| {loop.arch} | {loop.direction} | {loop.tile} | {' | '.join(map(str, counts))} |"
        )

    print()
    measured = {(loop.arch, loop.direction): loop for loop in loops}
    met = {key: measured[key].meets(target) for key, target in TARGETS.items()}
    for (arch, direction), target in TARGETS.items():
        print(
            f"{direction} on {arch}, at most {target.others} other instructions for "
            f"{target.multiplies} multiplies and {target.registers} registers: "
            f"{'met' if met[arch, direction] else 'MISSED'}"
        )
    return 0 if all(met.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
