# SPDX-License-Identifier: BSD-3-Clause
"""Fills in a manual page's usage, options and commands: manual.py PROGRAM <TEMPLATE >PAGE"""

import sys
from collections.abc import Iterator

from commands import Argument, Command, describe

# SPDK has hundreds of methods of its own, and documents them.
OWN_METHODS = ("lwckv_", "bdev_zbd_")


def _roff(text: str) -> str:
    text = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")
    return r"\&" + "".join(c if c.isascii() else rf"\[u{ord(c):04X}]" for c in text)


def _arguments(arguments: list[Argument]) -> Iterator[str]:
    for argument in arguments:
        flags = ", ".join(rf"\fB{_roff(flag)}\fR" for flag in argument.flags)
        value = rf"\fI{_roff(argument.value)}\fR" if argument.value else ""
        yield from (".TP", f"{flags} {value}".strip(), _roff(argument.text))


def _commands(commands: list[Command], parent: str = "") -> Iterator[str]:
    for command in commands:
        name = parent + command.name
        yield f".SS {_roff(name)}"
        yield rf"\fB{_roff(name)}\fR {_roff(command.usage.removeprefix('[-h]').strip())}"
        yield from (".PP", _roff(command.text[:1].upper() + command.text[1:]))
        # The usage says all about an argument that has no text.
        yield from _arguments([a for a in command.arguments if a.text and "-h" not in a.flags])
        yield from _commands(command.commands, f"{name} ")


def main() -> None:
    program = describe(sys.argv[1])
    commands = program.commands
    if program.name == "lwckv-rpc":
        commands = [method for method in commands if method.name.startswith(OWN_METHODS)]
    parts = {
        "@USAGE@": [rf"\fB{_roff(program.name)}\fR {_roff(program.usage)}"],
        "@OPTIONS@": list(_arguments(program.arguments)),
        "@COMMANDS@": list(_commands(commands)),
    }
    for line in sys.stdin.read().splitlines():
        print(*parts.get(line, [line]), sep="\n")


if __name__ == "__main__":
    main()
