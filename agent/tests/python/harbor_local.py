"""A Harbor environment over local folders, and an agent that runs one command. Harbor imports both.

A folder stands for a container's root. The Dockerfile's steps run in it with the host's own tools, and the
container's paths are rewritten in commands and in shell scripts. It isolates nothing.
"""

import asyncio
import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

from harbor.agents.base import BaseAgent
from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities
from harbor.models.agent.context import AgentContext

FOLDERS = re.compile(r"(?<![\w./}-])/(app|logs|solution|tests|usr/local/bin|var/cache)(?![\w.-])")


class Folders(BaseEnvironment):
    root: Path
    workdir: str
    variables: dict[str, str]

    @staticmethod
    def type() -> str:
        return "folders"

    @property
    def capabilities(self) -> EnvironmentCapabilities:
        return EnvironmentCapabilities()

    def _validate_definition(self) -> None:
        (self.environment_dir / "Dockerfile").stat()

    def _path(self, path: str) -> Path:
        return self.root / str(path).lstrip("/")

    def _rewritten(self, text: str) -> str:
        return FOLDERS.sub(lambda folder: f"{self.root}{folder[0]}", text)

    def _copy_in(self, source: Path | str, target: Path | str) -> None:
        source, target = Path(source), Path(target)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)
        if source.suffix == ".sh":
            target.write_text(self._rewritten(source.read_text()))

    async def start(self, force_build: bool) -> None:
        self.root = Path(tempfile.mkdtemp(prefix="harbor-"))
        self.workdir, self.variables = "/", {}
        for folder in ("agent", "artifacts", "verifier"):
            self._path(f"/logs/{folder}").mkdir(parents=True)
        text = (self.environment_dir / "Dockerfile").read_text().replace("\\\n", "")
        for line in text.splitlines():
            if line and not line.startswith("#"):
                await self._build(*line.split(maxsplit=1))

    async def _build(self, step: str, rest: str) -> None:
        match step:
            case "FROM":
                pass
            case "ENV":
                name, value = rest.split("=", 1)
                self.variables[name] = self._rewritten(value)
            case "WORKDIR":
                self.workdir = rest
            case "COPY":
                name, target = rest.split()
                source = self.environment_dir / name
                await (self.upload_dir if source.is_dir() else self.upload_file)(source, target)
            case "RUN":
                done = await self.exec(rest)
                if done.return_code != 0:
                    raise RuntimeError(f"RUN {rest}\n{done.stdout}{done.stderr}")
            case _:
                raise NotImplementedError(step)

    async def stop(self, delete: bool) -> None:
        shutil.rmtree(self.root, ignore_errors=True)

    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        self._copy_in(source_path, self._path(target_path))

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        target = self._path(target_dir)
        shutil.copytree(source_dir, target, copy_function=self._copy_in, dirs_exist_ok=True)

    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        # A link stays a link, as with `docker cp`.
        shutil.copy(self._path(source_path), target_path, follow_symlinks=False)

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        shutil.copytree(self._path(source_dir), target_dir, symlinks=True, dirs_exist_ok=True)

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> ExecResult:
        # The host's variables win over the image's, so that its build cache is used.
        variables = self.variables | dict(os.environ) | (self._merge_env(env) or {})
        variables["PATH"] = f"{self._path('/usr/local/bin')}:{os.environ['PATH']}"
        process = await asyncio.create_subprocess_shell(
            self._rewritten(command),
            cwd=self._path(cwd or self.workdir),
            env=variables,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        try:
            stdout, stderr = await asyncio.wait_for(process.communicate(), timeout_sec)
        finally:
            if process.returncode is None:
                process.kill()
        return ExecResult(
            stdout=stdout.decode(errors="replace"),
            stderr=stderr.decode(errors="replace"),
            return_code=await process.wait(),
        )


class Command(BaseAgent):
    def __init__(self, *arguments: Any, command: str, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.command = command

    @staticmethod
    def name() -> str:
        return "command"

    def version(self) -> str:
        return "1"

    async def setup(self, environment: BaseEnvironment) -> None:
        pass

    async def run(
        self, instruction: str, environment: BaseEnvironment, context: AgentContext
    ) -> None:
        done = await environment.exec(self.command)
        if done.return_code != 0:
            raise RuntimeError(f"{self.command}\n{done.stdout}{done.stderr}")
