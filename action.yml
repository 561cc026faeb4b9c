name: mcproof
description: Test a Model Context Protocol server, annotate what is found, and write the job's summary.
branding:
  icon: check-circle
  color: green

inputs:
  args:
    description: >-
      What follows `mcproof`, for a command that takes --reporter, as in `check -- python server.py`.
      It is split into words as a shell would, but no shell runs it, so nothing is expanded.
    default: run
  working-directory:
    description: The folder to run in.
    default: .
  install:
    description: With `false`, use the mcproof that the job's Python has, and not this action's own.
    default: "true"
  sandbox:
    description: >-
      On Linux, install bubblewrap and lift Ubuntu's restriction on user namespaces, where that is needed.
      With `false`, the runner is left as it is.
    default: "true"

outputs:
  exit-code:
    description: The exit status of mcproof.
    value: ${{ steps.mcproof.outputs.exit-code }}
  reports:
    description: The folder that holds report.json, report.html, report.md, report.sarif and junit.xml.
    value: ${{ steps.mcproof.outputs.reports }}

runs:
  using: composite
  steps:
    - id: mcproof
      # Inputs reach the script as variables only. Written into its text, they would be run as code.
      env:
        MCPROOF_ACTION_ARGS: ${{ inputs.args }}
        MCPROOF_ACTION_FOLDER: ${{ inputs.working-directory }}
        MCPROOF_ACTION_INSTALL: ${{ inputs.install }}
        MCPROOF_ACTION_SANDBOX: ${{ inputs.sandbox }}
      shell: python
      run: |
        import os
        import shlex
        import shutil
        import subprocess
        import sys
        import tempfile
        from pathlib import Path

        FILES = dict(json="report.json", html="report.html", markdown="report.md", sarif="report.sarif", junit="junit.xml")
        # GitHub drops a summary of more than 1 MiB.
        LARGEST_SUMMARY = 1_000_000


        def refuse(message):
            print(f"::error title=mcproof::{message}")
            sys.exit(2)


        def append(variable, text):
            with open(os.environ[variable], "a", encoding="utf-8") as file:
                file.write(text)


        def succeeds(*command):
            try:
                return subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, timeout=300).returncode == 0
            except (OSError, subprocess.TimeoutExpired):
                return False


        def prepare_the_sandbox():
            """A failure is only a warning, since mcproof reports what it skips without a sandbox."""
            sudo = ["sudo", "-n"] if os.getuid() else []
            apt = [*sudo, "apt-get", "-qq", "-y"]
            if not shutil.which("bwrap"):
                succeeds(*apt, "update")
                if not succeeds(*apt, "install", "bubblewrap"):
                    print("::warning title=mcproof::bubblewrap could not be installed, so there is no sandbox.")
                    return
            setting = "kernel.apparmor_restrict_unprivileged_userns"
            is_restricted = succeeds("grep", "-qsx", "1", "/proc/sys/" + setting.replace(".", "/"))
            if is_restricted and not succeeds(*sudo, "sysctl", "-w", f"{setting}=0"):
                print(f"::warning title=mcproof::{setting} could not be turned off, so there may be no sandbox.")


        # They may hold a secret, and a server inherits the environment.
        names = ("ARGS", "FOLDER", "INSTALL", "SANDBOX")
        line, folder, install, sandbox = (os.environ.pop(f"MCPROOF_ACTION_{name}", "") for name in names)
        try:
            args = shlex.split(line.replace("\\\n", ""))
        except ValueError as error:
            refuse(f"`args` cannot be split into words: {error}")
        for name, value in (("install", install), ("sandbox", sandbox)):
            if value.lower() not in ("true", "false"):
                refuse(f"`{name}` must be true or false.")
        if not Path(folder).is_dir():
            refuse("`working-directory` is not a folder.")
        if sys.version_info < (3, 11):
            refuse("mcproof needs Python 3.11 or later. Put actions/setup-python before this step.")

        if sandbox.lower() == "true" and sys.platform == "linux" and args[:1] != ["report"]:
            prepare_the_sandbox()

        python, temporary = sys.executable, os.environ["RUNNER_TEMP"]
        if install.lower() == "true":
            # It changes none of the job's packages, but sees them, for a suite that starts its server with this Python.
            home = Path(tempfile.mkdtemp(prefix="mcproof-python-", dir=temporary))
            subprocess.run([python, "-m", "venv", "--system-site-packages", home], check=True)
            python = home / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
            pip = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
            subprocess.run([*pip, os.environ["GITHUB_ACTION_PATH"]], check=True)

        reports = Path(tempfile.mkdtemp(prefix="mcproof-", dir=temporary))
        reporters = ["--reporter=github", *(f"--reporter={kind}={reports / name}" for kind, name in FILES.items())]
        end = args.index("--") if "--" in args else len(args)
        command = [python, "-P", "-m", "mcproof", *args[:end], *reporters, *args[end:]]
        status = subprocess.run(command, cwd=Path(folder)).returncode

        page = reports / FILES["markdown"]
        summary = f"## mcproof\n\nIt made no report, and exited with status {status}. The step's log says why.\n"
        if page.exists():
            summary = page.read_bytes()[:LARGEST_SUMMARY].decode(errors="ignore")
            if page.stat().st_size > LARGEST_SUMMARY:
                summary = "The end of this summary is cut off. report.md has it all.\n\n" + summary.rpartition("\n")[0]
        append("GITHUB_STEP_SUMMARY", summary + "\n")
        append("GITHUB_OUTPUT", f"exit-code={status}\nreports={reports}\n")
        sys.exit(status)
