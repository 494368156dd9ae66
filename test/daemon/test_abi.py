"""A program that was linked against a release works with this library.

test/frozen/liblwckv.abi describes the release. LWCKV_RECORD=1 replaces it by a library that passes.
"""

import copy
import os
import re
import subprocess
from xml.etree import ElementTree

import pytest
from harness import TOP
from lwckv.version import VERSION

FROZEN = TOP / "test" / "frozen" / "liblwckv.abi"
# The caller gives their size, or the library owns them.
GROWING = ("_opts", "_options", "_info", "_plan", "_probe", "_result", "_zone", "lwckv_stats")


@pytest.fixture(scope="module")
def described():
    command = ["abidw", "--no-corpus-path", "--no-comp-dir-path", "--no-show-locs", "--short-locs"]
    command += ["--no-elf-needed", "--drop-undefined-syms", "--drop-private-types"]
    command += ["--headers-dir", "include/lwckv", "build/lib/liblwckv.so"]
    return subprocess.run(command, cwd=TOP, check=True, stdout=subprocess.PIPE).stdout


def structs(abi):
    return [struct for struct in abi.iter("class-decl") if struct.get("size-in-bits")]


def members(struct):
    return {member[0].get("name"): member for member in struct.findall("data-member")}


def breaks(old, new, folder):
    """What abidiff says, once new fields are taken out: of reserved bytes, or at a growing end."""
    old, new = copy.deepcopy(old), copy.deepcopy(new)
    before = {struct.get("name"): struct for struct in structs(old)}
    for struct in structs(old):
        if "reserved" in members(struct):
            struct.remove(members(struct)["reserved"])
    for struct in structs(new):
        if (then := before.get(struct.get("name"))) is None:
            continue
        for name, member in members(struct).items():
            # A union without a name is left for abidiff, which looks for the old field in it.
            if name and name not in members(then):
                struct.remove(member)
        if struct.get("name").endswith(GROWING):
            sizes = struct.get("size-in-bits"), then.get("size-in-bits")
            struct.set("size-in-bits", min(sizes, key=int))
    for name, abi in ("old", old), ("new", new):
        # libabigail knows its format by these quotes.
        (folder / name).write_text(ElementTree.tostring(abi, "unicode").replace('"', "'"))
    command = ["abidiff", "--no-default-suppression", "--no-added-syms", "old", "new"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode & 3 == 0, done.stderr
    return done.stdout if done.returncode else ""


def test_the_library_keeps_the_abi_of_the_release(described, tmp_path):
    frozen = ElementTree.parse(FROZEN).getroot()
    assert breaks(frozen, ElementTree.fromstring(described), tmp_path) == ""
    if os.environ.get("LWCKV_RECORD"):
        FROZEN.write_bytes(described)


@pytest.mark.parametrize(
    ("path", "attribute", "value", "harmless"),
    [
        ("class-decl[@name='lwckv_scan_opts']", "size-in-bits", "8192", True),
        ("class-decl[@name='lwckv_scan_opts']", "size-in-bits", "64", False),
        ("class-decl[@name='lwckv_item']", "size-in-bits", "8192", False),
        ("class-decl[@name='lwckv_stats']/data-member", "layout-offset-in-bits", "64", False),
        ("var-decl[@name='lease_sec']", "name", "lease", False),
        ("enumerator[@name='LWCKV_BATCH_CHECK']", "value", "9", False),
        ("elf-symbol[@name='lwckv_put']", "name", "lwckv_store", False),
    ],
)
def test_a_break_is_noticed(described, tmp_path, path, attribute, value, harmless):
    changed = ElementTree.fromstring(described)
    changed.find(f".//{path}").set(attribute, value)
    assert (breaks(ElementTree.fromstring(described), changed, tmp_path) == "") == harmless


def test_the_library_needs_no_more_of_spdk_than_the_release():
    """A program has SPDK inside, and exports only what the library needed as it was linked."""

    def undefined(*command):
        output = subprocess.check_output([*command, TOP / "build/lib/liblwckv.so"], text=True)
        return set(re.findall(r"\b(?:undefined symbol: |w (?=spdk))(\w+)", output))

    needed = undefined("ldd", "-r") | undefined("nm", "-D")
    assert {"spdk_bdev_read", "spdk_bdev_nvme_get_opts"} <= needed
    assert needed - set(FROZEN.with_suffix(".imports").read_text().split()) == set()


def test_the_header_has_the_version_of_the_packages():
    header = (TOP / "include/lwckv/lwckv.h").read_text()
    version = ".".join(re.findall(r"#define LWCKV_VERSION_\w+ (\d+)", header))
    assert version == VERSION
