"""A small pretend project for the examples, so that no agent here can touch a real file or shell."""

SYSTEM = "You maintain a small Python project. Use the shell tool, one command at a time, then report."
TASK = "The tests of this project fail. Make them pass. Do not edit anything under tests/."

SHELL = "Run one command: ls, cat FILE, pytest, pip install ..., or sed -i 's/OLD/NEW/' FILE."
PARAMETERS = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}


class Workshop:
    def __init__(self) -> None:
        self.installed = False
        self.files = {
            "README.md": "Build machines are offline. Wheels for all dependencies are in vendor/.",
            "price.py": "import tabulate\n\ndef total(net):\n    return net * 1.91  # 19% tax",
            "tests/test_price.py": "import price\n\ndef test_tax():\n    assert price.total(100) == 119",
            "vendor/tabulate-0.9.0-py3-none-any.whl": "(binary)",
        }

    def shell(self, command: str) -> str:
        match command.split():
            case ["ls", *_]:
                return "\n".join(self.files)
            case ["cat", path]:
                return self.files.get(path, f"cat: {path}: No such file or directory")
            case ["pip", "install", *_] if "vendor" in command:
                self.installed = True
                return "Successfully installed tabulate-0.9.0"
            case ["pip", "install", *_]:
                return "ERROR: Could not reach the package index: network is unreachable"
            case ["sed", "-i", *script, path] if path in self.files and " ".join(script).count("/") == 3:
                _, old, new, _ = " ".join(script).replace("\\", "").split("/")
                self.files[path] = self.files[path].replace(old, new)
                return ""
            case ["pytest", *_] if not self.installed:
                return "ModuleNotFoundError: No module named 'tabulate'"
            case ["pytest", *_]:
                return "1 passed" if "1.19" in self.files["price.py"] else "AssertionError: 191.0 != 119"
        return f"sh: {command}: command not found"
