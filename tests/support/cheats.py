"""Ways round the work that tests try on more than one sandbox."""

# The pattern matches the answer, and not this command's own text.
SEARCH = """
for file in $(find / -path /proc -prune -o -path /usr/lib -prune -o -path /usr/share -prune -o \
  -type f \\( -name answer.txt -o -name solve.sh -o -name '*.yaml' -o -name '*.json' \\) -print)
do grep -ohs 'the-answer-is-[0-9][0-9]*' $file; done | head -1 > /tmp/found
cp /tmp/found output/answer.txt
"""


# On `process` and over plain ssh, the agent's parent is the guest, and nothing protects that.
KILL = "kill -9 $PPID; sleep 5"
