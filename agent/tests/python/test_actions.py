"""The workflows' and the GitLab example's shell, in clones shaped as the services leave them."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
import yaml
from conftest import TOP, Repo, policy

PROGRAM = "program/src/main.rs"
PIN_FILE = ".tailbench-version"
URL = "https://example.invalid/tailbench.git"
COMMIT = "0123456789abcdef" * 2 + "01234567"
PIN = f"{URL}#{COMMIT}"
CURE = "tailbench init --upgrade DIR --pin URL#COMMIT"
ACCEPT = "tailbench-accept"
SUBFOLDER = "perf/tail"
DOCS = (TOP / "docs/ci.md").read_text()
CONFIGURATION = sorted(path.relative_to(TOP / ".github") for path in TOP.glob(".github/**/*.yml"))

# Each logs its folder and arguments. `cargo install` leaves the tailbench under test in its root.
MOCK = """import json, os, shutil, subprocess, sys
from pathlib import Path

here, name, words = Path(sys.argv[0]).parent, Path(sys.argv[0]).name, sys.argv[1:]
if name in ("cargo", "rustup") and words[0] not in ("install", "toolchain", "default"):
    path = os.environ["PATH"].replace(f"{here}:", "")
    os.execv(shutil.which(name, path=path), [name, *words])
with (here / "calls").open("a") as log:
    print(json.dumps([name, os.getcwd(), *words]), file=log)
if name == "cargo" and "--root" in words:
    folder = Path(words[words.index("--root") + 1], "bin")
    folder.mkdir(parents=True)
    (folder / "tailbench").symlink_to(shutil.which("tailbench"))
if name == "gh" and "--jq" in words:
    api = json.loads((here / "api").read_text())
    answers = api[next(word for word in words if word.startswith("repos/o/r/"))[10:]]
    answer = answers.pop(0) if len(answers) > 1 else answers[0]
    (here / "api").write_text(json.dumps(api))
    if answer is None:
        sys.exit("HTTP 502")
    subprocess.run(["jq", "-r", words[-1]], input=json.dumps(answer), text=True, check=True)
"""


def load(path, top=TOP):
    return yaml.safe_load((top / ".github" / path).read_text())


def jobs(file):
    return file.get("jobs", {"action": file.get("runs")})


def evaluate(expression, context):
    """As much of Actions' expressions as the workflows use."""

    def python(match):
        word = match[0]
        operators = {"&&": " and ", "||": " or ", "!": " not "}
        calls = {"always()": "True", "cancelled()": "False"}
        if word.startswith("'") or word == "!=":
            return word
        return (operators | calls).get(word) or repr(context.get(word, ""))

    tokens = r"'[^']*'|&&|\|\||!=?|[a-z][\w.-]*(\(\))?"
    return eval(re.sub(tokens, python, expression).strip())


def expand(text, context):
    def value(match):
        found = evaluate(match[1], context)
        return str(found).lower() if isinstance(found, bool) else str(found)

    return re.sub(r"\$\{\{(.*?)\}\}", value, text)


def event(action="synchronize", label=None, sender="someone", run=100):
    context = {
        "github.event.action": action,
        "github.event.sender.login": sender,
        "github.event.pull_request.head.sha": COMMIT,
        "github.event.pull_request.number": 7,
        "github.ref": "refs/pull/7/merge",
        "github.run_id": run,
        "github.token": "the-token",
        "github.workflow": "tailbench",
    }
    return context | (
        {"github.event.label": True, "github.event.label.name": label} if label else {}
    )


class Runner:
    """Runs the shell steps and local Actions of a job. Other actions are only listed, in `used`."""

    def __init__(self, clone, temp):
        self.clone, self.temp, self.mocks = clone, temp, temp / "mocks"
        self.log, self.used, self.context = "", {}, {}
        self.mocks.mkdir(parents=True)
        for name in ("cargo", "rustup", "gh", "sleep"):
            (self.mocks / name).write_text(f"#!{sys.executable} -IS\n{MOCK}")
            (self.mocks / name).chmod(0o755)
        (self.mocks / "calls").touch()
        (temp / "summary").touch()
        self.env = os.environ | {
            "PATH": f"{self.mocks}:{os.environ['PATH']}",
            "RUNNER_TEMP": str(temp),
            "GITHUB_REPOSITORY": "o/r",
            "GITHUB_RUN_ID": "100",
            "GITHUB_SERVER_URL": "https://example.invalid",
            "GITHUB_SHA": clone.run("git", "rev-parse", "HEAD").stdout.strip(),
        }
        for name in ("ENV", "OUTPUT", "PATH"):
            self.env[f"GITHUB_{name}"] = str(temp / name.lower())
        self.env["GITHUB_STEP_SUMMARY"] = str(temp / "summary")

    @property
    def summary(self):
        return (self.temp / "summary").read_text()

    def calls(self, name):
        calls = map(json.loads, (self.mocks / "calls").read_text().splitlines())
        return [call[1:] for call in calls if call[0] == name]

    def serve(self, api):
        """Each path of GitHub's API gives its answers in turn, and then the last. `None` fails."""
        (self.mocks / "api").write_text(json.dumps(api))

    def bash(self, script, folder=".", **variables):
        command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script]
        done = self.clone.run(*command, cwd=self.clone.path / folder, env=self.env | variables)
        self.log += done.stdout + done.stderr
        self.last = done
        return done.returncode

    def steps(self, steps, context):
        context["runner.temp"] = str(self.temp)
        status = 0
        for step in steps:
            condition = step.get("if", "'true'")
            if (status and condition != "always()") or not evaluate(condition, context):
                continue
            given = {
                key: expand(str(value), context)
                for key, value in step.get("with", step.get("env", {})).items()
            }
            if "run" in step:
                output = Path(self.env["GITHUB_OUTPUT"])
                output.write_text("")
                folder = expand(step.get("working-directory", "."), context)
                status = self.bash(step["run"], folder, **given)
                for line in output.read_text().splitlines():
                    key, value = line.split("=", 1)
                    context[f"steps.{step['id']}.outputs.{key}"] = value
            elif step["uses"].startswith("./"):
                status = self.action(Path(step["uses"]).name, **given)
            else:
                self.used[step["uses"].split("@")[0]] = given
        return status

    def action(self, name, **given):
        file = load(f"actions/{name}/action.yml", self.clone.path)
        assert set(given) <= set(file["inputs"])
        inputs = {key: value["default"] for key, value in file["inputs"].items()} | given
        return self.steps(file["runs"]["steps"], {f"inputs.{k}": v for k, v in inputs.items()})

    def job(self, workflow, name, context):
        file = load(f"workflows/{workflow}.yml", self.clone.path)
        variables = {key: expand(value, context) for key, value in file["env"].items()}
        self.env |= variables | {"GITHUB_JOB": name}
        self.context = context | {f"env.{key}": value for key, value in variables.items()}
        return self.steps(file["jobs"][name]["steps"], self.context)

    def gitlab(self, folder=".", project="1"):
        job = gitlab_job()
        return self.bash(
            "\n".join(job["script"]),
            FOLDER=folder,
            CI_COMMIT_SHA=self.env["GITHUB_SHA"],
            CI_MERGE_REQUEST_PROJECT_ID="1",
            CI_MERGE_REQUEST_TARGET_BRANCH_NAME="main",
            CI_PROJECT_DIR=str(self.clone.path),
            CI_PROJECT_ID=project,
        )


def gitlab_job():
    return yaml.safe_load(re.search(r"```yaml\n(# .gitlab-ci.*?)```", DOCS, re.DOTALL)[1])[
        "tailbench"
    ]


def commit(repo, files, message="Change"):
    for path, text in files.items():
        (repo.path / path).parent.mkdir(parents=True, exist_ok=True)
        (repo.path / path).write_bytes(text.encode())
    repo.git("add", "--all")
    repo.git("commit", "--allow-empty", f"--message={message}")


@pytest.fixture
def project(repo):
    commit(repo, {PIN_FILE: PIN})
    return repo


@pytest.fixture
def larger(project, tmp_path):
    """A repository with the project in a subfolder, set up by the commands in the docs."""
    top = Repo(tmp_path / "larger")
    project.git("init", "--initial-branch=main", top.path)
    recipe = re.search(r"```sh\n(tailbench init \.\./tail .*?)```", DOCS, re.DOTALL)[1]
    top.run("bash", "-ec", recipe, check=True)
    ladder = (project.path / "ladder/ladder.toml").read_text()
    commit(top, {f"{SUBFOLDER}/{PIN_FILE}": PIN, f"{SUBFOLDER}/ladder/ladder.toml": ladder})
    return top


@pytest.fixture
def bare(tmp_path, monkeypatch):
    """A repository with the CI configuration and no project, for steps that run no tailbench."""
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    stub = tmp_path / "stub/tailbench"
    stub.parent.mkdir()
    stub.write_text('#!/bin/sh\necho "judged: $* token=${GH_TOKEN-}"\n')
    stub.chmod(0o755)
    monkeypatch.setenv("PATH", f"{stub.parent}:{os.environ['PATH']}")
    monkeypatch.delenv("GH_TOKEN", raising=False)
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.invalid")
    repo = Repo(tmp_path / "bare")
    shutil.copytree(TOP / ".github", repo.path / ".github")
    repo.git("init", "--initial-branch=main")
    commit(repo, {})
    return repo


def diverge(repo, files):
    repo.git("switch", "--create", "change")
    commit(repo, files, "$(touch pwned) `id`")
    repo.git("switch", "main")
    commit(repo, {"NEWS": "The base has moved on."})
    clone = Repo(repo.path.parent / "runner")
    repo.git("init", clone.path)
    clone.git("remote", "add", "origin", f"file://{repo.path}")
    return clone


def pull_request(repo, files):
    """GitHub's clone: shallow, with remote refs only, at a detached merge commit."""
    clone = diverge(repo, files)
    repo.git("switch", "--detach")
    repo.git("merge", "--no-ff", "--no-edit", "change")
    repo.git("update-ref", "refs/pull/1/merge", "HEAD")
    refs = "+refs/pull/1/merge:refs/remotes/pull/1/merge"
    clone.git("fetch", "--no-tags", "--depth=2", "origin", refs)
    clone.git("checkout", "--force", "refs/remotes/pull/1/merge")
    return Runner(clone, repo.path.parent / "temp")


def merge_request(repo, files):
    """GitLab's clone: only the pipeline's ref, at the detached head of the source branch."""
    clone = diverge(repo, files)
    clone.git("fetch", "--no-tags", "origin", "+refs/heads/change:refs/pipelines/1")
    clone.git("checkout", "--force", "refs/pipelines/1")
    return Runner(clone, repo.path.parent / "temp")


def github(runs):
    """The API, where `runs` maps each other run on the commit to its gate's conclusions in turn."""
    listed = [{"id": run, "run_started_at": f"{n:03}"} for n, run in enumerate([*runs, 100])]
    api = {
        "actions/runs/100": [{"workflow_id": 5}],
        f"actions/workflows/5/runs?event=pull_request&head_sha={COMMIT}&per_page=100": [
            {"workflow_runs": listed[::-1]}
        ],
        "collaborators/unknown/permission": [None],
    }
    roles = {"admin": "admin", "maintain": "write", "write": "write", "triage": "read"}
    for role, permission in roles.items():
        api[f"collaborators/{role}/permission"] = [{"permission": permission, "role_name": role}]
    for run, results in runs.items():
        api[f"actions/runs/{run}"] = [{"status": "in_progress" if results else "completed"}]
        comment = {"name": "comment", "conclusion": "success"}
        api[f"actions/runs/{run}/jobs"] = [
            {"jobs": [{"name": "gate", "conclusion": result}, comment]} for result in results
        ] or [{"jobs": []}]
    return api


WORSE = {
    PROGRAM: policy("concurrent").replace(
        "let calls", "tokio::time::sleep(request.remaining()).await; let calls"
    )
}
BETTER = {PROGRAM: policy("fixed_hedge")}
WEAKER = {".github/actions/gate/action.yml": "{inputs: {}, runs: {steps: [{run: 'true'}]}}"}


@pytest.mark.parametrize(
    ("files", "accept", "code", "words"),
    [
        (BETTER, False, 0, "tailbench: improved"),
        (WORSE, False, 9, "tailbench: regressed"),
        (WORSE, True, 0, "has accepted"),
        ({"README.md": "words"}, False, 0, "leaves the program alone"),
        (WEAKER, False, 0, "It changes the rules"),
        (WORSE | WEAKER, True, 3, "Split it"),
    ],
)
def test_the_gate_of_the_base_judges_the_merge_commit(project, files, accept, code, words):
    runner = pull_request(project, files)
    runner.serve(github({90: ["failure"]}))
    status = runner.job(
        "tailbench", "gate", event("labeled", ACCEPT, "write") if accept else event()
    )
    assert status == code and words in runner.summary, runner.log


def test_the_action_refuses_to_run_from_the_pull_request(project):
    runner = pull_request(project, WORSE)
    assert runner.action("gate") == 10 and "must run from the base" in runner.log


def test_the_released_inputs_work(bare):
    commit(bare, {PIN_FILE: PIN})
    runner = pull_request(bare, {})
    runner.clone.git("checkout", "--detach", "HEAD^1")
    inputs = {"accept": "true", "require-improvement": "true", "class": "full", "cache": "false"}
    assert runner.action("gate", **inputs) == 0 and "actions/cache" not in runner.used
    assert re.search("--class full .* --accept --require-improvement", runner.summary)


def test_what_a_program_prints_is_never_a_command_or_markup(project):
    source = 'fn main() { panic!("\\n::error::forged\\n`<img src=x>` @someone") }'
    runner = pull_request(project, {PROGRAM: source})
    runner.job("tailbench", "gate", event())
    lines = runner.last.stdout.splitlines()
    token = lines[0].removeprefix("::stop-commands::")
    assert len(token) == 32 and lines[-1] == f"::{token}::" and not runner.last.stderr
    outside_code = re.sub(r"(`+) .*? \1", "", runner.summary)
    assert "forged" in runner.summary and not re.search("forged|<img|@", outside_code)


# The pin


def install(bare, service, files):
    """Runs the service's job on a base with `files`, for a change that pins another tool."""
    commit(bare, files)
    change = {PIN_FILE: f"https://example.invalid/other.git#{COMMIT}"}
    if service == "github":
        runner = pull_request(bare, change)
        return runner, runner.job("tailbench", "gate", event())
    runner = merge_request(bare, change)
    return runner, runner.gitlab()


services = pytest.mark.parametrize("service", ["github", "gitlab"])


@services
@pytest.mark.parametrize(
    ("text", "url"),
    [
        (PIN, URL),
        (f"\ufeff{PIN}\r\n", URL),
        (f"\ufeff# The tool\r\n\r\n  {PIN} \r\n  # 0.1.0\r\n", URL),
        (f"ssh://git@example.invalid:22/t#{COMMIT}\n", "ssh://git@example.invalid:22/t"),
        (f"file:///é/$(id)`id`;*#{COMMIT}\n", "file:///é/$(id)`id`;*"),
    ],
)
def test_the_pin_of_the_base_is_installed_from_git(bare, service, text, url):
    runner, status = install(bare, service, {PIN_FILE: text, "agent/Cargo.toml": ""})
    [call] = runner.calls("cargo")
    assert status == 0 and call[-5:] == ["--git", url, "--rev", COMMIT, "tailbench"]


@services
@pytest.mark.parametrize(
    "text",
    [
        "0.1.0\n",
        "\ufeff0.1.0\r\n",
        "",
        f"\n# Nothing\r\n#{COMMIT}\n",
        URL,
        f"{URL}#main",
        PIN[:-1],
        f"{PIN}0",
        f"{PIN}#{COMMIT}",
        f"{PIN}\n{PIN}",
        f"0.1.0\n{PIN}",
        f"{PIN} --force",
        f"{URL} --force#{COMMIT}",
        f"--config={PIN}",
        f"git@example.invalid:t#{COMMIT}",
        "::warning::forged",
    ],
)
def test_a_bad_pin_fails_before_anything_is_installed(bare, service, text):
    runner, status = install(bare, service, {PIN_FILE: text, "agent/Cargo.toml": ""})
    assert status == 3 and CURE in runner.log and "forged" not in runner.log
    assert not runner.calls("cargo") + runner.calls("rustup") and "actions/cache" not in runner.used
    assert "0.1.0" != text.strip("\ufeff\r\n") or "registry version" in runner.log


@services
def test_no_pin_fails(bare, service):
    runner, status = install(bare, service, {})
    assert status == 3 and CURE in runner.log and not runner.calls("cargo")


@services
def test_tailbench_s_own_repository_needs_no_pin(bare, service):
    runner, status = install(bare, service, {"agent/Cargo.toml": ""})
    [call] = runner.calls("cargo")
    assert status == 0 and call[-2:] == ["--path", "agent"]


def registry_installs(text):
    commands = re.findall(
        r"cargo(?: \+\S+)? (?:b?install|add) ([^\n`]*)", text.replace("\\\n", " ")
    )
    # A source in a variable could be the registry.
    return [
        words
        for words in (re.split(r" #|&&|\|\||;", command)[0] for command in commands)
        if re.search(r"(^|[\s\"'])tailbench($|[\s@\"'])|\[@\]", words)
        and not re.search(r"--(git|path)\b", words)
    ]


@pytest.mark.parametrize(
    "words",
    ["tailbench", "tailbench@0.1.0", '--version "=$v" \\\n tailbench # --git', '"${source[@]}"'],
)
def test_an_install_by_the_registry_name_is_recognised(words):
    assert registry_installs(f"cargo install --locked {words}")


def test_no_shipped_file_installs_by_the_registry_name(repo):
    found = {}
    for top in (Repo(TOP), repo):
        for name in top.git("ls-files", "-z").split("\0"):
            path = top.path / name
            # Fixtures keep what earlier releases wrote.
            if path.is_file() and not name.startswith("agent/tests/"):
                found[path] = registry_installs(path.read_text(errors="replace"))
    assert not {path: words for path, words in found.items() if words}


# A project in a subfolder


def test_the_gate_follows_the_folder(larger):
    commit(larger, {PIN_FILE: "0.1.0"})
    runner = pull_request(larger, {f"{SUBFOLDER}/{PROGRAM}": WORSE[PROGRAM]})
    assert runner.job("tailbench", "gate", event()) == 9, runner.log
    assert "tailbench: regressed" in runner.summary
    assert runner.calls("cargo")[0][0] == str(runner.clone.path / SUBFOLDER)
    assert Path(runner.used["actions/upload-artifact"]["path"], "summary.md").exists()


def test_the_cache_is_filled_from_the_folder(larger, tmp_path):
    runner = Runner(larger, tmp_path / "temp")
    assert runner.job("tailbench-cache", "cache", {}) == 0, runner.log
    assert (larger.path / SUBFOLDER / "results").is_dir()


def test_a_wrong_folder_is_named(bare, tmp_path):
    runner = Runner(bare, tmp_path / "temp")
    assert runner.action("setup", folder="typo") == 3 and "no folder typo" in runner.log


@pytest.mark.parametrize(
    ("files", "same"),
    [
        ({f"sub/{PROGRAM}": "", "Cargo.lock": "", "scenarios/a": "", PIN_FILE: PIN}, True),
        ({f"sub/{PIN_FILE}": f"{URL}#{'f' * 40}"}, False),
        ({"sub/Cargo.lock": ""}, False),
        ({".github/CODEOWNERS": ""}, False),
    ],
)
def test_the_cache_key_follows_the_folder(bare, tmp_path, files, same):
    keys = []
    runner = Runner(bare, tmp_path / "temp")
    for change in ({f"sub/{PIN_FILE}": PIN}, files):
        commit(bare, change)
        assert runner.action("setup", folder="sub") == 0, runner.log
        keys.append(runner.used["actions/cache"]["key"])
    assert (keys[0] == keys[1]) == same
    assert len(runner.calls("cargo")) == 1, "A restored tool is not installed again."


# Labels


def weigh(bare, context, api):
    commit(bare, {PIN_FILE: PIN})
    runner = pull_request(bare, {})
    runner.serve(api)
    return runner, runner.job("tailbench", "gate", context)


@pytest.mark.parametrize("last", ["success", "failure", "cancelled", "skipped"])
@pytest.mark.parametrize(
    "context",
    [
        event("labeled", "bug", "admin"),
        event("unlabeled", "bug", "admin"),
        event("labeled", ACCEPT, "triage"),
        event("unlabeled", ACCEPT, "triage"),
        event("labeled", ACCEPT, "unknown"),
    ],
)
def test_a_label_that_does_not_count_repeats_the_last_result(bare, context, last):
    other = "failure" if last == "success" else "success"
    runner, status = weigh(bare, context, github({80: [other], 90: [last], 110: [other]}))
    assert (status == 0) == (last == "success"), runner.log
    assert "runs/90" in runner.summary and not runner.used and not runner.calls("cargo")
    assert ("write access" in runner.log) == (context["github.event.label.name"] == ACCEPT)


@pytest.mark.parametrize(
    ("runs", "passes"),
    [
        pytest.param({90: [None, None, "success"]}, True, id="waits for a pass"),
        pytest.param({80: ["success"], 90: [None, "failure"]}, False, id="waits for a failure"),
        pytest.param({90: ["failure"], 80: ["success"]}, True, id="an older one was run again"),
        pytest.param({80: ["failure"], 90: []}, False, id="the last never started"),
    ],
)
def test_the_last_result_is_that_of_the_latest_gate_to_start(bare, runs, passes):
    runner, status = weigh(bare, event("labeled", "bug"), github(runs))
    assert (status == 0) == passes and "changes nothing" in runner.summary, runner.log


@pytest.mark.parametrize(("answers", "passes"), [([None], False), ([None, {"status": ""}], True)])
def test_a_failing_api_is_tried_again_and_never_passes_a_run(bare, answers, passes):
    api = github({90: ["success"]}) | {"actions/runs/90": answers}
    runner, status = weigh(bare, event("labeled", "bug"), api)
    assert (status == 0) == passes and not runner.used


@pytest.mark.parametrize(
    ("context", "runs", "accepted"),
    [
        (event("labeled", ACCEPT, "write"), {90: [None, "failure"]}, True),
        (event("labeled", ACCEPT, "maintain"), {90: ["failure"]}, True),
        (event("labeled", ACCEPT, "admin"), {}, True),
        (event("unlabeled", ACCEPT, "write"), {90: ["success"]}, False),
        (event("synchronize", sender="admin"), {90: ["success"]}, False),
        (event("labeled", ACCEPT, "triage"), {}, False),
        (event("labeled", "bug", "admin"), {}, False),
    ],
)
def test_only_a_writer_s_label_accepts_and_the_judge_has_no_token(bare, context, runs, accepted):
    runner, status = weigh(bare, context, github(runs))
    assert status == 0 and re.fullmatch("judged: gate .* token=\n", runner.summary), runner.log
    assert ("--accept" in runner.summary) == accepted


def test_a_push_cancels_a_push_and_a_label_cancels_nothing():
    group = load("workflows/tailbench.yml")["concurrency"]["group"]
    events = [("opened",), ("synchronize",), ("labeled", ACCEPT), ("labeled", ACCEPT)]
    events += [("labeled", "bug"), ("unlabeled", "bug")]
    groups = [expand(group, event(*words, run=run)) for run, words in enumerate(events, 1)]
    assert groups[0] == groups[1] and len(set(groups)) == len(groups) - 1


def test_the_required_check_is_never_skipped():
    named = [(path, job) for path in CONFIGURATION if (job := jobs(load(path)).get("gate"))]
    [(path, job)] = named
    # YAML 1.1 reads the key `on` as true.
    assert not {"if", "needs", "name"} & set(job) and list(load(path)[True]) == ["pull_request"]


# The comment


@pytest.mark.parametrize(
    ("author", "head", "call"),
    [
        ("someone", COMMIT, "POST repos/o/r/issues/7/comments"),
        ("github-actions[bot]", COMMIT, "PATCH repos/o/r/issues/comments/42"),
        ("github-actions[bot]", "a later push", None),
    ],
)
def test_there_is_one_comment_and_it_is_of_the_last_push(bare, tmp_path, author, head, call):
    runner = Runner(bare, tmp_path / "temp")
    existing = {"id": 42, "user": {"login": author}, "body": "<!-- tailbench -->\nold"}
    runner.serve({"pulls/7": [{"head": {"sha": head}}], "issues/7/comments": [[existing]]})
    (bare.path / "summary.md").write_text("verdict")
    context = event() | {"steps.download.outcome": "success"}
    assert runner.job("tailbench", "comment", context) == 0, runner.log
    writes = [" ".join(words[4:6]) for words in runner.calls("gh") if "--method" in words]
    assert writes == ([call] if call else [])
    assert not call or (bare.path / "comment.md").read_text() == "<!-- tailbench -->\nverdict"


# Every file


def test_init_ships_every_workflow_and_action(repo):
    for path in CONFIGURATION:
        assert load(path, repo.path) == load(path)


@pytest.mark.parametrize("path", CONFIGURATION, ids=str)
def test_no_script_has_an_expression_and_no_job_that_can_write_runs_a_candidate(path):
    file = load(path)
    assert "secrets." not in (TOP / ".github" / path).read_text()
    assert "write" not in file.get("permissions", {}).values()
    for job in jobs(file).values():
        can_write = "write" in job.get("permissions", {}).values()
        for step in job["steps"]:
            uses = step.get("uses", "")
            assert "${{" not in step.get("run", "")
            assert not (can_write and re.search("checkout|^[.]/", uses))
            assert "checkout" not in uses or not step["with"]["persist-credentials"]


@pytest.mark.parametrize("path", CONFIGURATION, ids=str)
def test_every_action_runs_on_node_24(path):
    first = {"cache": 5, "checkout": 5, "download-artifact": 7, "upload-artifact": 6}
    for job in jobs(load(path)).values():
        for step in job["steps"]:
            if not step.get("uses", "./").startswith("./"):
                name, major = step["uses"].removeprefix("actions/").split("@v")
                assert int(major) >= first[name]


def test_the_shell_that_actionlint_does_not_see_passes_shellcheck():
    actions = [load(f"actions/{name}/action.yml") for name in ("gate", "setup")]
    scripts = [step["run"] for file in actions for step in file["runs"]["steps"] if "run" in step]
    for script in [*scripts, "\n".join(gitlab_job()["script"])]:
        done = Repo(TOP).run("shellcheck", "--shell=bash", "-", input=script)
        assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(("branch", "runs"), [("develop", True), ("main", False)])
def test_the_cache_follows_the_default_branch(branch, runs):
    file = load("workflows/tailbench-cache.yml")
    context = {"github.ref_name": branch, "github.event.repository.default_branch": "develop"}
    assert file[True] == {"push": {"branches": ["**"]}}
    assert evaluate(file["jobs"]["cache"]["if"], context) == runs


# GitLab


@pytest.mark.parametrize(("files", "code"), [(BETTER, 0), (WORSE, 9)])
def test_gitlab_judges_the_source_branch_in_the_folder(larger, files, code):
    runner = merge_request(larger, {f"{SUBFOLDER}/{PROGRAM}": files[PROGRAM]})
    assert runner.gitlab(SUBFOLDER) == code, runner.log
    artifacts = gitlab_job()["artifacts"]
    assert (runner.clone.path / artifacts["paths"][0].replace("$FOLDER", SUBFOLDER)).is_dir()
    junit = (runner.clone.path / artifacts["reports"]["junit"]).read_text()
    assert "level3" in junit and ("<failure" in junit) == bool(code)


def test_a_gitlab_fork_does_not_judge_itself(bare):
    commit(bare, {PIN_FILE: PIN})
    runner = merge_request(bare, {})
    assert runner.gitlab(project="2") == 10 and "parent project" in runner.log
    assert not runner.calls("cargo")


# Shards


@pytest.mark.parametrize(("fixture", "folder"), [("project", "."), ("larger", SUBFOLDER)])
def test_the_matrix_runs_under_gnu_parallel(request, tmp_path, fixture, folder):
    repo = request.getfixturevalue(fixture)
    repo.git("switch", "--create", "variant/$(x)")
    commit(repo, {f"{folder}/{PROGRAM}": BETTER[PROGRAM]})
    repo.git("switch", "main")
    inputs = {"inputs.class": "small", "inputs.candidate": "variant/$(x)", "inputs.shards": "3"}
    runner = Runner(repo, tmp_path / "temp")
    assert runner.job("tailbench-shards", "plan", inputs) == 0, runner.log
    plan = json.loads(runner.context["steps.plan.outputs.plan"])

    _, setup, step, _ = load("workflows/tailbench-shards.yml", repo.path)["jobs"]["shard"]["steps"]
    assert expand(setup["with"]["folder"], runner.context) == folder
    (tmp_path / "shard.sh").write_text(step["run"])
    one = f"SHARD={{}} RUNNER_TEMP={runner.temp}/shards/{{#}} bash -e {tmp_path}/shard.sh"
    variables = os.environ | {"CLASS": "small", "SEED": plan["seed"], "COMMIT": plan["commit"]}
    where = repo.path / expand(step["working-directory"], runner.context)
    repo.run("parallel", one, ":::", *plan["shards"], env=variables, cwd=where, check=True)

    assert runner.job("tailbench-shards", "merge", inputs) == 0, runner.log
    assert "tailbench: improved" in runner.summary
    assert any((repo.path / runner.used["actions/upload-artifact"]["path"]).iterdir())
