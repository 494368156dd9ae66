"""scripts/compare, which `make bench` runs."""

import json
import subprocess
import sys

from harness import TOP, needs_rocksdb


def compare(*arguments):
    command = [sys.executable, "-B", TOP / "scripts/compare", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def rows(out):
    lines = (out / "table.md").read_text().partition("## Each engine")[0].splitlines()
    cells = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if "|" in line]
    return {row[0]: row[1:] for row in cells[2:]}


@needs_rocksdb
def test_a_tiny_run_makes_the_table_and_the_plots(folder, tmpfs):
    out = folder / "out"
    options = [f"--out={out}", f"--dir={folder}", f"--pm-dir={tmpfs}", "--rounds=1"]
    options += [
        "--seconds=0.05",
        "--rows=fill,read-32,put-*,log-1,log-256",
        "--engines=fio,*blob,lwckv",
    ]
    done = compare(*options, "--records=3000")
    assert done.returncode == 0, done.stderr
    table = rows(out)
    assert all(table["`fillrandom`"]) and all(table["`readrandom`, depth 32"])
    assert any(title.startswith("Put p99.9 at") for title in table)
    assert all("of fio" in row[3] for title, row in table.items() if "No PM: `" in title)
    assert sum("No PM: `" in title for title in table) == 2
    assert (out / "ratios.png").exists() and (out / "writes.png").exists()
    assert list(folder.iterdir()) == [out] and not list(tmpfs.iterdir())
    assert "records 3000, not 4000" in compare(*options, "--records=4000").stderr


@needs_rocksdb
def test_a_quick_run_does_not_judge_large_gets_by_blob_files_alone(folder, tmpfs):
    options = [f"--out={folder}", f"--dir={folder}", f"--pm-dir={tmpfs}", "--records=3000"]
    options += ["--quick=1", "--seconds=0.05", "--rows=read-4k", "--engines=rocksdb,*sal,lwckv"]
    done = compare(*options)
    assert done.returncode == 0, done.stderr
    assert [row[1].split()[1] for row in rows(folder).values() if row[1]][-1] == "(universal,"


def test_a_tiny_run_has_the_rows_of_deletes_cached_data_and_growth(folder, tmpfs):
    options = [f"--out={folder}", f"--dir={folder}", f"--pm-dir={tmpfs}", "--records=3000"]
    options += ["--quick=1", "--seconds=0.02", "--engines=lmdb,lwckv"]
    done = compare(*options, "--rows=first-reads,mixgraph,cached-get-cores,size-1x")
    assert done.returncode == 0, done.stderr
    first, mix, _, cached, _ = rows(folder).values()
    assert first[4] == "at most 3" and first[5] and mix[0]
    assert "of LMDB" in cached[3] and "of one reactor" in cached[3]
    assert (folder / "sizes.png").exists()
    samples = map(json.loads, (folder / "raw.jsonl").read_text().splitlines())
    ran = [s["job"] for s in samples if (s["stage"], s["engine"]) == ("cached", "lmdb")]
    assert ran == ["fill-buffer", "flush", "warm-flushed", "get-flushed"]


def test_a_partial_run_gives_the_latest_medians_against_the_best_peer(folder):
    def samples(job, engine, rates, way="", started="now", stage="base"):
        for number, rate in enumerate(rates):
            result = {"ops_per_sec": rate, "mib_per_sec": rate / 10, "write_amp": rate / 400}
            names = {"stage": stage, "engine": engine, "job": job, "way": way, "round": number}
            result |= {"iodepth": 32, "per_second": [rate], "kept_rate": rate / 400}
            yield json.dumps(
                names | {"started": started, "records": 9, "command": [], "result": result}
            )

    lines = [
        *samples("fill", "lwckv", [1, 1, 1], started="earlier"),
        *samples("fill", "lwckv", [900, 400, 100]),
        *samples("fill", "rocksdb", [100]),
        *samples("fill", "rocksdb-blob", [200]),
        *samples("fill", "fio", [500]),
        *samples("read-32", "rocksdb", [100]),
        *samples("read-32", "rocksdb", [300], way="MultiGet"),
        *samples("read-32", "lwckv", [150]),
        *samples("read-32", "fio", [300]),
        *samples("read-1", "rocksdb", [100]),
        *samples("read-1", "lwckv", [140]),
        *samples("fillseq", "rocksdb", [100], stage="seq"),
        *samples("fillseq", "lwckv", [300], stage="seq"),
        *samples("queue", "lwckv", [300], stage="queue"),
    ]
    (folder / "raw.jsonl").write_text("\n".join(lines))
    settings = {"records": 9, "seconds": 1, "quick": False, "core_mask": "0x1"}
    (folder / "settings.json").write_text(json.dumps(settings | {"dir": "/", "pm_dir": "/"}))
    done = compare("--table-only", f"--out={folder}")
    assert done.returncode == 0, done.stderr
    found = [(row[0], row[1], row[3], row[5]) for row in rows(folder).values()]
    assert found == [
        ("400/s", "200/s (blob, 32 threads)", "2.00 ×; 80% of fio", "yes"),
        ("1", "0.25 (leveled, 32 threads)", "0.25 ×", "yes"),
        ("140/s", "100/s (leveled, 32 threads)", "1.40 ×", ""),
        ("150/s", "300/s (leveled, MultiGet)", "0.50 ×; 50% of fio", "**no**"),
        ("300/s", "100/s (leveled, 32 threads)", "3.00 ×; 75% of the random fill", "**no**"),
        ("0.75", "0.25 (leveled, 32 threads)", "0.33 ×", "yes"),
        ("300/s", "", "", ""),
        ("0.75", "", "", "**no**"),
    ]


def test_an_unknown_row_is_named():
    done = compare("--rows=fill,ycbs-a")
    assert done.returncode == 2 and "'ycbs-a' is none of" in done.stderr
