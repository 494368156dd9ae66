"""make install, make deb and pip: what they install works without the checkout."""

import ctypes.util
import json
import os
import re
import shlex
import shutil
import stat
import string
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from harness import TOP, Daemon, serve
from lwckv.connection import Connection
from lwckv.store import Store

PROGRAMS = ["lwckv", "lwckv-rpc", "lwckv_tgt", "lwckv_bench"]
STRICT = "-Wall -Wextra -Werror"
TARGET = """
#include <spdk/event.h>

static void started(void *arg) { (void)arg; }

int main(int argc, char **argv)
{
    struct spdk_app_opts opts;

    spdk_app_opts_init(&opts, sizeof(opts));
    opts.name = "own_tgt";
    spdk_app_parse_args(argc, argv, &opts, NULL, NULL, NULL, NULL);
    int rc = spdk_app_start(&opts, started, NULL);
    spdk_app_fini();
    return rc;
}
"""


def run(*command, **settings):
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **settings
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


def shell(prefix, line, cwd="/", **variables):
    """As a user who has that installation, and none of the build's variables."""
    paths = {"PATH": f"{prefix}/bin:/usr/bin:/bin", "PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"}
    return run("bash", "-ec", line, cwd=cwd, env=paths | variables)


def readme_example(language):
    return re.search(f"```{language}\n(.*?)```", (TOP / "README.md").read_text(), re.DOTALL).group(
        1
    )


def run_readme_example(clients, daemon, cwd):
    text = readme_example("console").replace("scripts/rpc.py", "lwckv-rpc").replace("scripts/", "")
    assert "$ lwckv " in text and "$ lwckv-rpc " in text and "$ redis-cli " in text
    daemon.call("lwckv_resp_start", name="default", listen=f"{daemon.dir}/resp.sock")
    text = text.replace("data/resp.sock", f"{daemon.dir}/resp.sock")
    for command, expected in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text, re.MULTILINE):
        assert shell(clients, command, cwd, LWCKV_SOCKET=daemon.socket).split() == expected.split()


def release():
    numbers = re.findall(r"LWCKV_VERSION_\w+ (\d+)", (TOP / "include/lwckv/lwckv.h").read_text())
    return ".".join(numbers)


def files_in(root):
    return {str(path.relative_to(root)) for path in root.rglob("*") if not path.is_dir()}


def serve_program(program):
    daemon = Daemon("")
    daemon.program = program
    return serve(daemon)


class Service(Daemon):
    """Runs the commands of the installed unit, as systemd would, on a socket of its own."""

    def __init__(self, prefix):
        super().__init__("")
        self.prefix = prefix
        unit = (prefix / "lib/systemd/system/lwckv.service").read_text()
        self.unit = dict(re.findall(r"^(\w+)=(.*)$", unit, re.MULTILINE))

    def start(self):
        words = shlex.split(Path(self.unit["EnvironmentFile"]).read_text(), comments=True)
        env = dict(word.split("=", 1) for word in words) | {"LWCKV_SOCKET": self.socket}
        env["LWCKV_TGT_FLAGS"] += " --disable-cpumask-locks"
        command = string.Template(self.unit["ExecStart"]).substitute(env).split()
        with open(self.dir / "log", "ab") as log:
            self.process = subprocess.Popen(command, stderr=log, env=env, cwd="/", umask=0)
        run(*self.unit["ExecStartPost"].split(), env=env, timeout=60)
        self.connection = Connection(self.socket)

    def states(self):
        deadline = time.monotonic() + 60
        while True:
            states = {store["name"]: store["state"] for store in self.call("lwckv_get_stores")}
            if "recovering" not in states.values():
                return states
            assert time.monotonic() < deadline


@pytest.fixture(scope="module")
def prefix():
    with tempfile.TemporaryDirectory(prefix="lwckv-", dir="/var/tmp") as name:
        run("make", "install", f"PREFIX={name}", cwd=TOP)
        yield Path(name)


@pytest.fixture
def service(prefix):
    yield from serve(Service(prefix))
    shutil.copy(TOP / "pkg/lwckv.json", prefix / "etc/lwckv")


def test_nothing_installed_refers_to_the_checkout_or_its_spdk(prefix):
    folders = [os.fsencode(f"{path}/") for path in (TOP, (TOP / "build/spdk").resolve())]
    files = [path for path in prefix.rglob("*") if not path.is_dir()]
    assert len(files) > 100
    for path in files:
        assert path.resolve().is_relative_to(prefix.resolve())
        data = path.read_bytes()
        assert not [folder for folder in folders if folder in data], path


@pytest.mark.parametrize("compiler", ["cc -x c -std=c99", "c++ -x c++ -std=c++11"])
def test_the_header_compiles_alone_and_links(prefix, tmp_path, compiler):
    (tmp_path / "name").write_text(
        "#include <lwckv/lwckv.h>\n#include <stdio.h>\n"
        "int main(void) { return puts(lwckv_state_name(LWCKV_STATE_ONLINE)) < 0; }\n"
    )
    build = f"{compiler} {STRICT} -pedantic name $(pkg-config --cflags --libs lwckv)"
    assert shell(prefix, f"{build}; ./a.out", tmp_path) == "online\n"


@pytest.mark.parametrize("library", ["-llwckv", "-l:liblwckv.a"])
def test_hello_builds_with_pkg_config_alone(prefix, tmp_path, library):
    flags = shell(prefix, "pkg-config --cflags --libs lwckv").replace("-llwckv ", f"{library} ")
    source = prefix / "share/lwckv/hello/hello.c"
    shell(prefix, f"cc {STRICT} -Wno-unused-parameter -o hello {source} {flags}", tmp_path)
    assert "greeting: Hello, lwckv\n" in shell(prefix, "./hello", tmp_path)
    loaded = shell(prefix, "ldd hello", tmp_path)
    assert bool(re.search(rf"=> {prefix}/lib/liblwckv\.so\.\d+ ", loaded)) == (library == "-llwckv")


def test_the_libraries_export_only_our_names(prefix):
    def names(*arguments):
        table = run("nm", "--defined-only", *arguments, cwd=prefix / "lib")
        return set(re.findall(r"^\w+ \w (\S+)$", table, re.MULTILINE))

    guest = names("-D", "liblwckv_db.so")
    assert "lwckv_db_open" in guest and all(name.startswith("lwckv_") for name in guest)
    public = names("-D", "liblwckv.so")
    assert "lwckv_put" in public and public == names("-g", "liblwckv.a")
    modules = names("-g", "liblwckv_rpc.a", "liblwckv_bdev_zbd.a")
    server = {name for name in modules if name.startswith("spdk_jsonrpc_")}
    assert [name for name in (public | modules) - server if not name.startswith("lwckv_")] == []


def test_an_application_links_the_methods_and_the_subsystem(prefix, tmp_path):
    (tmp_path / "target.c").write_text(TARGET)
    flags = "$(pkg-config --cflags --libs lwckv-rpc lwckv-bdev-zbd)"
    shell(prefix, f"cc -o target target.c {flags}", tmp_path)
    for daemon in serve_program(tmp_path / "target"):
        store = daemon.create()
        store.write(b"k", b"v")
        assert store.get(b"k") == b"v"
        assert os.stat(daemon.socket).st_mode & 0o077 == 0
        assert "bdev_zbd_create" in daemon.call("rpc_get_methods")
        saved = daemon.call("framework_get_config", name="lwckv")
        assert [entry["method"] for entry in saved] == ["bdev_allow_missing", "lwckv_open_store"]
        assert "server_poll_promptly" in str(daemon.call("thread_get_pollers"))


def test_an_application_may_bring_its_own_spdk(prefix):
    flags = shell(prefix, "pkg-config --define-variable=spdk= --cflags --libs lwckv-rpc")
    assert "liblwckv_rpc.a" in flags and "-llwckv " in flags and "spdk" not in flags


def test_the_service_brings_back_every_store_even_without_one_drive(service):
    assert stat.S_IMODE(os.stat(service.socket).st_mode) & 0o077 == 0
    # The first drive is the one to go, so that the rest of the configuration follows its error.
    stores = {"a": {"bdev_name": "a"}, "b": {"bdev_name": "b"}, "pm": {}}
    for name, devices in stores.items():
        if devices:
            service.add_bdev(name, service.dir / name)
        else:
            devices |= {"pm_path": str(service.dir / name), "pm_size_mb": 16}
        service.call("lwckv_create_store", name=name, **devices)
        Store(service.connection, name).write(b"k", name.encode())
    save = "lwckv-rpc save_config >etc/lwckv/lwckv.json"
    shell(service.prefix, save, service.prefix, LWCKV_SOCKET=service.socket)

    def check(*names):
        for name in names:
            assert Store(service.connection, name).get(b"k") == name.encode()

    service.stop()
    service.start()
    check(*stores)

    service.stop()
    (service.dir / "a").rename(service.dir / "away")
    service.start()
    check("b", "pm")
    assert service.states() == {"a": "waiting", "b": "online", "pm": "online"}
    service.add_bdev("a", service.dir / "away")
    check("a")


def test_sigterm_flushes_and_closes_every_store(service):
    """Only a store that was closed with a flush opens without its PM and without a loss."""
    stores = [{"name": n, "bdev_name": n, "pm_path": str(service.dir / f"{n}.pm")} for n in "ab"]
    for store in stores:
        service.add_bdev(store["name"], service.dir / store["name"])
        service.call("lwckv_create_store", **store, pm_size_mb=16)
        Store(service.connection, store["name"]).write(b"k", b"v")
    service.stop()
    service.start()
    for store in stores:
        os.remove(store["pm_path"])
        service.add_bdev(store["name"], service.dir / store["name"])
        service.call("lwckv_open_store", **store, rebuild_pm=True)
        assert Store(service.connection, store["name"]).get(b"k") == b"v"


def test_a_second_install_keeps_the_configuration(tmp_path):
    config = tmp_path / "staged here/opt/lwckv/etc/lwckv/lwckv.json"
    config.parent.mkdir(parents=True)
    config.write_text("the operator's")
    run(TOP / "pkg/install.sh", "/opt/lwckv/", tmp_path / "staged here")
    assert config.read_text() == "the operator's"
    assert "prefix=/opt/lwckv\n" in (config.parents[2] / "lib/pkgconfig/lwckv.pc").read_text()
    refused = subprocess.run([TOP / "pkg/install.sh", "relative", tmp_path], capture_output=True)
    assert refused.returncode == 1 and b"absolute path" in refused.stderr


def test_uninstall_leaves_the_configuration_the_stores_and_what_is_not_ours(prefix, tmp_path):
    """Under this prefix, the stores' usual folder is also one of ours."""
    others = {"var/lib/lwckv/device", "var/bin/other", "var/share/lwckv/conf/mine.json"}
    for name in others:
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text("the operator's")
    run(TOP / "pkg/install.sh", "/var", tmp_path)
    shell(tmp_path / "var", "lwckv-rpc --version")
    run("make", "uninstall", "PREFIX=/var", f"DESTDIR={tmp_path}", cwd=TOP)
    assert files_in(tmp_path) == others | {"var/etc/lwckv/lwckv.json", "var/etc/lwckv/lwckv.env"}
    assert not (tmp_path / "var/include/lwckv").exists()
    refused = subprocess.run([TOP / "pkg/uninstall.sh", "/opt", tmp_path], capture_output=True)
    assert refused.returncode == 1 and b"not installed" in refused.stderr


@pytest.mark.parametrize("program", PROGRAMS)
def test_each_program_gives_the_headers_version(prefix, program):
    assert shell(prefix, f"{program} --version").split()[:2] == [program, release()]
    assert shell(prefix, "pkg-config --modversion lwckv") == f"{release()}\n"


def test_the_daemon_gives_spdks_version_too(prefix):
    assert shell(prefix, "lwckv_tgt --version").startswith(f"lwckv_tgt {release()} (SPDK v")


def test_setup_sh_has_what_it_loads_and_knows_an_nvme_drive(prefix):
    """The script itself would act on this machine, so its library is given a made-up PCI bus."""
    spdk = prefix / "lib/lwckv/spdk"
    assert os.access(spdk / "scripts/setup.sh", os.X_OK)
    text = "".join(path.read_text() for path in (spdk / "scripts").rglob("*.sh"))
    needed = set(re.findall(r"\$rootdir/((?:scripts|include)/[\w./-]+)", text))
    assert len(needed) >= 5 and needed <= files_in(spdk)
    script = f"""
        set +e; shopt -s extglob; rootdir={spdk}; source $rootdir/scripts/common.sh
        declare -A pci_bus_cache=([0x010802]=ffff:ff:1f.7)
        map_supported_devices; echo "${{!nvme_d[@]}}"
    """
    assert shell(prefix, script) == "ffff:ff:1f.7\n"


def test_fio_loads_the_installed_engine(prefix):
    if not (TOP / "build/fio/lwckv_fio.so").exists():
        pytest.skip("the fio engine is not built")
    assert "lwckv_block_size" in run("fio", f"--enghelp={prefix}/lib/lwckv/lwckv_fio.so")


@pytest.mark.parametrize("program", PROGRAMS)
def test_the_manual_has_what_help_has(prefix, program):
    page = prefix / f"share/man/man1/{program}.1"
    assert run("groff", "-man", "-ww", "-z", page) == ""
    words = re.findall(r"[\w@-]+", run("groff", "-man", "-Tascii", "-P-cbou", page))
    usage = shell(prefix, f"{program} --help")
    wanted = re.findall(r"^ {1,5}(?:-\w, )?(--[\w-]+)", usage, re.MULTILINE)
    if program in ("lwckv", "lwckv-rpc"):
        commands = re.findall(r"^    (\w[\w-]*)", usage, re.MULTILINE)
        wanted += [name for name in commands if program == "lwckv" or name.startswith("lwckv_")]
    assert len(wanted) > 8 and set(wanted) <= set(words)
    assert not [word for word in words if re.search("@[A-Z]+@", word)]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("lwckv sca", "scan"),
        ("lwckv --store get scan --keys", "--keys-only"),
        ("lwckv get --encoding = h", "hex"),
        ("lwckv import sca", ""),
        ("lwckv-rpc -s socket lwckv_create_st", "lwckv_create_store"),
        ("lwckv-rpc save_conf", "save_config"),
        ("lwckv_tgt --json-i", "--json-ignore-init-errors"),
        ("lwckv_bench --iod", "--iodepth"),
    ],
)
def test_completion(prefix, line, expected):
    words = line.split()
    script = f"""
        load() {{ source {prefix}/share/bash-completion/completions/{words[0]}; }}; load
        complete -p {words[0]} >/dev/null
        COMP_WORDS=({line}) COMP_CWORD={len(words) - 1}
        _lwckv {words[0]} {words[-1]}; echo "${{COMPREPLY[*]}}"
    """
    assert shell(prefix, script).strip() == expected


def test_the_debian_package_runs_the_readme_example(tmp_path):
    run("make", "deb", f"DEB_FOLDER={tmp_path}", cwd=TOP)
    (package,) = tmp_path.glob("lwckv_*.deb")
    depends = set(re.findall(r"[\w.+-]+", run("dpkg-deb", "--field", package, "Depends")))
    assert {"libpmem1", "libpmem-dev", "liblz4-dev", "libzstd-dev", "python3-tqdm"} <= depends
    run("dpkg-deb", "--raw-extract", package, tmp_path / "root")
    assert "/etc/lwckv/lwckv.json\n" in (tmp_path / "root/DEBIAN/conffiles").read_text()
    usr = tmp_path / "root/usr"
    assert package.name.startswith(f"lwckv_{release()}_")
    assert {"lib/lwckv/spdk/scripts/setup.sh", "share/doc/lwckv/CHANGELOG.md"} <= files_in(usr)
    assert (usr / "lib/lwckv/lwckv_fio.so").exists() == (TOP / "build/fio/lwckv_fio.so").exists()
    assert " -c /etc/lwckv/lwckv.json " in (usr / "lib/systemd/system/lwckv.service").read_text()
    for daemon in serve_program(usr / "bin/lwckv_tgt"):
        daemon.create()
        run_readme_example(usr, daemon, usr / "share/lwckv")
    (tmp_path / "hello.c").write_text(source := readme_example("c"))
    (tmp_path / "hello.py").write_text(readme_example("python"))
    flags = f"$(pkg-config --define-variable=prefix={usr} --cflags --libs lwckv-db)"
    build = f"cc {STRICT} hello.c {flags}; LD_LIBRARY_PATH={usr}/lib ./a.out"
    assert shell(usr, build, tmp_path) == "hello\n" and source.count("\n") <= 20
    site = str(usr / "lib/python3/dist-packages")
    assert shell(usr, "/usr/bin/python3 -B hello.py", tmp_path, PYTHONPATH=site) == "hello\n"


def test_the_clients_install_from_a_git_url(prefix, service, tmp_path):
    """pip fetches the build backend and SPDK's client from PyPI."""
    source, venv = tmp_path / "source", tmp_path / "venv"
    for name in "python", "scripts", "include":
        shutil.copytree(TOP / name, source / name, symlinks=True)
    for name in "pyproject.toml", "LICENSE", ".gitignore":
        shutil.copy(TOP / name, source)
    commit = "git -c user.name=test -c user.email=test@example.com commit -qm clients"
    shell(prefix, f"git init -q; git add .; {commit}", source)
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python"]
    run(*pip, "install", "--no-compile", f"git+{source.as_uri()}")
    shutil.rmtree(source)
    assert f"lwckv=={release()}" in run(*pip, "list", "--format=freeze")
    assert shell(venv, "lwckv-rpc --version") == f"lwckv-rpc {release()}\n"

    service.create()
    run_readme_example(venv, service, prefix / "share/lwckv")
    saved = json.loads(shell(venv, "lwckv-rpc save_config", LWCKV_SOCKET=service.socket))
    assert "lwckv" in [entry["subsystem"] for entry in saved["subsystems"]]
    (tmp_path / "hello.py").write_text(readme_example("python"))
    hello = f"{venv}/bin/python hello.py"
    assert shell(venv, hello, tmp_path, LD_LIBRARY_PATH=str(prefix / "lib")) == "hello\n"
    if not ctypes.util.find_library("lwckv_db"):
        assert "make deb" in shell(venv, f"! {hello} 2>&1", tmp_path)
