# SPDX-License-Identifier: BSD-3-Clause
"""The programs' command lines, read from their parsers or their --help."""

import argparse
import os
import re
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

TOP = Path(__file__).resolve().parents[1]
PROGRAMS = ("lwckv", "lwckv-rpc", "lwckv_tgt", "lwckv_bench")
# In --help: the flags, the name of the value, and the start of the text.
OPTION_LINE = re.compile(r" {1,6}(-[\w-]+(?:, -[\w-]+)*)(?:(=| +(?=<))(<.*>\S*|\S+))?(?:\s+|$)(.*)")


@dataclass
class Argument:
    """An option, or without flags a positional argument. `value` is empty for a switch."""

    flags: list[str]
    value: str
    text: str
    choices: list[str] = field(default_factory=list)


@dataclass
class Command:
    name: str
    text: str
    usage: str
    arguments: list[Argument]
    commands: list["Command"] = field(default_factory=list)


def _argument(action: argparse.Action) -> Argument:
    choices = [str(choice) for choice in action.choices or []]
    name = action.dest.upper() if action.option_strings else action.dest
    value = "|".join(choices) or str(action.metavar or name)
    text = " ".join(((action.help or "") % vars(action)).split())
    return Argument(list(action.option_strings), value * (action.nargs != 0), text, choices)


def _from_parser(name: str, parser: argparse.ArgumentParser) -> Command:
    parser.prog, parser.usage = "", None
    usage = " ".join(parser.format_usage().split()[1:])
    command = Command(name, parser.description or "", usage, [])
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            command.commands = [_from_parser(*choice) for choice in action.choices.items()]
        elif action.help != argparse.SUPPRESS:
            command.arguments.append(_argument(action))
    return command


def _from_help(name: str) -> Command:
    output = subprocess.check_output([TOP / "build" / "bin" / name, "--help"], text=True)
    first, *lines = output.splitlines()
    command = Command(name, "", first.rpartition(name)[2].strip(), [])
    last = None
    for line in lines:
        if match := OPTION_LINE.fullmatch(line):
            flags, _, value, text = match.groups("")
            last = Argument(flags.split(", "), value, text)
            command.arguments.append(last)
        elif last is not None and line.startswith(" "):
            last.text = f"{last.text} {line.strip()}".strip()
        else:
            last = None
    return command


def describe(program: str) -> Command:
    sys.path[:0] = str(TOP / "python"), str(TOP / "scripts")
    # The builder's choice is not the default.
    os.environ.pop("LWCKV_SOCKET", None)
    if program == "lwckv":
        from lwckv.cli.main import make_parser

        return _from_parser(program, make_parser())
    if program == "lwckv-rpc":
        from lwckv_rpc import spdk_rpc_plugin_initialize
        from rpc import spdk_client

        parser, methods = spdk_client().create_parser()
        spdk_rpc_plugin_initialize(methods)
        return _from_parser(program, parser)
    return _from_help(program)
