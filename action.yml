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
  comment:
    description: >-
      With `true`, keep the report in one comment on the pull request. The job needs `pull-requests: write`.
      Where the token may not write, as on a fork's pull request, the step only warns.
    default: "false"
  comment-id:
    description: Tells this comment from others of the same job. Give each cell of a matrix, or each step, its own.
    default: ""
  github-token:
    description: The token that writes the comment. The step that runs the server is not given it.
    default: ${{ github.token }}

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
        MCPROOF_ACTION_COMMENT: ${{ inputs.comment }}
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
        names = ("ARGS", "FOLDER", "INSTALL", "SANDBOX", "COMMENT")
        line, folder, install, sandbox, comment = (os.environ.pop(f"MCPROOF_ACTION_{name}", "") for name in names)
        try:
            args = shlex.split(line.replace("\\\n", ""))
        except ValueError as error:
            refuse(f"`args` cannot be split into words: {error}")
        for name, value in (("install", install), ("sandbox", sandbox), ("comment", comment)):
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

    # A step of its own, so that the token is in no process while the server runs.
    - if: ${{ !cancelled() && inputs.comment == 'true' }}
      env:
        MCPROOF_ACTION_TOKEN: ${{ inputs.github-token }}
        MCPROOF_ACTION_ID: ${{ inputs.comment-id }}
        MCPROOF_ACTION_REPORTS: ${{ steps.mcproof.outputs.reports }}
      shell: python
      run: |
        import hashlib
        import itertools
        import json
        import os
        import sys
        from http.client import HTTPException
        from pathlib import Path
        from urllib.error import HTTPError
        from urllib.request import Request, urlopen

        # GitHub refuses a comment of more than 65,536 characters.
        LARGEST_REPORT = 64_000
        PER_PAGE = 100
        env = os.environ


        def give_up(level, why):
            print(f"::{level} title=mcproof::No comment was written: {why}")
            sys.exit(0)


        def ask(method, url, **body):
            headers = {"Accept": "application/vnd.github+json", "Content-Type": "application/json"}
            request = Request(url, json.dumps(body).encode() if body else None, headers, method=method)
            request.add_unredirected_header("Authorization", f"Bearer {env['MCPROOF_ACTION_TOKEN'].strip()}")
            with urlopen(request, timeout=30) as response:
                return json.load(response)


        def comments(url):
            for number in itertools.count(1):
                found = ask("GET", f"{url}?per_page={PER_PAGE}&page={number}")
                yield from found
                if len(found) < PER_PAGE:
                    return


        def report():
            page = Path(env["MCPROOF_ACTION_REPORTS"], "report.md")
            if not env["MCPROOF_ACTION_REPORTS"] or not page.is_file():
                return "## :x: mcproof\n\nIt made no report. The run's log says why."
            data = page.read_bytes()
            text = data[:LARGEST_REPORT].decode(errors="ignore")
            if len(data) <= LARGEST_REPORT:
                return text
            # At a line's end, since half a code span would let a server's words act as markup.
            return "The end of this report is cut off. The run's summary has more.\n\n" + text.rpartition("\n")[0]


        pull_request = json.loads(Path(env["GITHUB_EVENT_PATH"]).read_bytes()).get("pull_request")
        if not pull_request:
            give_up("notice", "this run is not for a pull request.")
        whose = json.dumps([env["GITHUB_WORKFLOW"], env["GITHUB_JOB"], env["MCPROOF_ACTION_ID"]])
        marker = f"<!-- mcproof comment {hashlib.sha256(whose.encode()).hexdigest()[:16]} -->"
        run = f"{env['GITHUB_SERVER_URL']}/{env['GITHUB_REPOSITORY']}/actions/runs/{env['GITHUB_RUN_ID']}"
        text = f"{marker}\nFrom [this run]({run}), of {pull_request['head']['sha']}.\n\n{report()}"
        issues = f"{env['GITHUB_API_URL']}/repos/{env['GITHUB_REPOSITORY']}/issues"
        thread = f"{issues}/{pull_request['number']}/comments"
        try:
            # Anyone can write the marker, so the author counts too. REST's /user refuses a workflow's token.
            login = ask("POST", env["GITHUB_GRAPHQL_URL"], query="{ viewer { login } }")["data"]["viewer"]["login"]
            for comment in comments(thread):
                if (comment["user"] or {}).get("login") == login and comment["body"].startswith(marker):
                    ask("PATCH", f"{issues}/comments/{comment['id']}", body=text)
                    break
            else:
                ask("POST", thread, body=text)
        except HTTPError as error:
            hint = " The token needs `pull-requests: write`, which a fork's pull request does not get."
            give_up("warning", f"GitHub answered {error.code}.{hint if error.code in (403, 404) else ''}")
        except (OSError, HTTPException, ValueError, LookupError, TypeError) as error:
            give_up("warning", f"GitHub gave no usable answer ({type(error).__name__}).")
