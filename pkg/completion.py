# SPDX-License-Identifier: BSD-3-Clause
"""Prints the tables that completion.bash works from."""

import shlex

from commands import PROGRAMS, Command, describe

Tables = dict[str, dict[str, list[str]]]


def _collect(command: Command, path: str, tables: Tables) -> None:
    tables["commands"][path] = [child.name for child in command.commands]
    tables["flags"][path] = [flag for argument in command.arguments for flag in argument.flags]
    for argument in command.arguments:
        if argument.value:
            tables["values"] |= {f"{path} {flag}": argument.choices for flag in argument.flags}
    for child in command.commands:
        _collect(child, f"{path} {child.name}", tables)


def main() -> None:
    tables: Tables = {"commands": {}, "flags": {}, "values": {}}
    for program in PROGRAMS:
        _collect(describe(program), program, tables)
    for name, table in tables.items():
        print(f"declare -gA _lwckv_{name}=(")
        for path, words in table.items():
            print(f"\t[{shlex.quote(path)}]={shlex.quote(' '.join(words))}")
        print(")")


if __name__ == "__main__":
    main()
