"""Run the benchmarks, but for those of the server and of vLLM.

Each also runs alone, with more options: python -m benchmarks.masks --help
"""

import subprocess
import sys

from .report import new_parser


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument(
        "cases", nargs="+", help="what benchmarks.masks takes: MaskBench, or a grammar and texts"
    )
    args = parser.parse_args()
    shared = ["--output", str(args.output), *(["--quick"] if args.quick else [])]
    for name in ("masks", "scaling", "isolation", "startup", "processor", "throughput", "drafts", "runtimes"):
        arguments = args.cases if name == "masks" else []
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *arguments, *shared], check=True)


if __name__ == "__main__":
    main()
