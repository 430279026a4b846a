"""The `research` command, which calls the tools of an agent that builds an evaluator."""

_COMMAND = """\
import json, sys, urllib.request
def ask(method, **params):
    call = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return json.load(opener.open(%r, json.dumps(call).encode()))["result"]
tools = {tool["name"]: tool for tool in ask("tools/list")["tools"]}
def usage(name):
    known = "".join(" [%%s=...]" %% key for key in tools[name]["inputSchema"]["properties"])
    return "research %%s%%s\\n%%s" %% (name, known, tools[name]["description"])
name = "".join(sys.argv[1:2])
if name not in tools:
    sys.exit("\\n\\n".join(map(usage, tools)))
given = [word.lstrip("-").partition("=") for word in sys.argv[2:]]
if not all(sign and key in tools[name]["inputSchema"]["properties"] for key, sign, _ in given):
    sys.exit(usage(name))
result = ask("tools/call", name=name, arguments={key: value for key, _, value in given})
if result.get("isError"):
    sys.exit(result["content"][0]["text"])
print(result["content"][0]["text"])
"""


def research_command(url: str) -> str:
    return _COMMAND % url
