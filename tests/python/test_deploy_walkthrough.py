"""docs/deploy.md's commands alone set up a consortium, with a network for each machine."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from manual_support import blocks
from monitoring_support import require_program
from support import ROOT

SITES = ["east", "north", "south"]
MACHINES = ["hub", *SITES, "analyst", "ca"]
WHERE = {
    "every machine": MACHINES,
    "the hub": ["hub"],
    "each site": SITES,
    "the analyst's machine": ["analyst"],
    "the CA's machine": ["ca"],
}
# It has no route out, and its processes end with the script.
OWN_WORLD = "unshare --map-root-user --net --mount --pid --fork --kill-child --mount-proc"

# The CA's machine gets no link at all.
NETWORK = """
mount -t tmpfs tmpfs /run
printf '127.0.0.1 localhost\\n10.9.0.1 hub.example.org\\n' >hosts
mount --bind hosts /etc/hosts
ip link add name switch up type bridge
number=0
for machine in hub east north south analyst ca; do
  ip netns add $machine
  ip -n $machine link set lo up
  [[ $machine == ca ]] && continue
  ip link add name to-$machine up master switch type veth peer name eth0 netns $machine
  ip -n $machine address add 10.9.0.$((++number))/24 dev eth0
  ip -n $machine link set eth0 up
done

# Nothing listens there, so an open site refuses at once, and a closed one is silent.
knock() { ip netns exec hub timeout 1 bash -c "</dev/tcp/$1/7001" 2>/dev/null || echo "knock $?"; }
knock 10.9.0.3
for site in east north south; do
  ip netns exec $site nft 'table inet wall { chain in {
    type filter hook input priority 0; policy drop
    iif lo accept; ct state established accept; }; }'
done
for number in 2 3 4; do knock 10.9.0.$number; done

# As if it were one shell that stays open.
on() {
  ip netns exec "$1" env -i HOME="$PWD/$1" PATH="$3" bash -eo pipefail -c \\
    "cd; touch .shell; source .shell; $2
     { export -p; echo cd \\"'\\$PWD'\\"; } >~/.shell"
}
"""
# What the page has people send, after the block that has these words.
SENDING = {
    "--role analyst\ncp": "cp {hub,east,north,south,analyst}/consortium/*.pem ca/consortium",
    "pki init": "for name in hub east north south analyst-1; do "
    "cp ca/consortium/signed/$name/* ${name%-1}/consortium/identity; done",
    "--write-sites": "for site in east north south; do "
    "cp analyst/consortium/demo/$site.csv $site/consortium; done",
}


def steps_of_the_page():
    for block in blocks("docs/deploy.md", "sh"):
        for machine in WHERE[re.match(r"# On ([^,\n]+)", block)[1]]:
            commands = block.replace("SITE=north", f"SITE={machine}")
            python = f"{Path(sys.executable).parent}:" if machine == "analyst" else ""
            yield shlex.join(["on", machine, commands, f"{python}/usr/bin:/bin"])
        yield from (command for words, command in SENDING.items() if words in block)


def test_the_demo_runs_across_sites_that_take_no_inbound_connection(dist, tmp_path):
    [archive] = dist.glob("*.tar.gz")
    tools = {str(Path(require_program(name)).parent) for name in ("ip", "nft", "unshare", "curl")}
    for machine in MACHINES:
        (tmp_path / machine).mkdir()
        (tmp_path / machine / archive.name).symlink_to(archive)
    shutil.copy(ROOT / "examples/poisson_regression.py", tmp_path / "analyst")
    listeners = "ip netns exec north ss -Hltn"
    result = subprocess.run(
        [*OWN_WORLD.split(), "bash", "-e"],
        input="\n".join(
            [NETWORK, *(f"{step} </dev/null" for step in steps_of_the_page()), listeners]
        ),
        cwd=tmp_path,
        env={"PATH": ":".join([*tools, "/usr/bin", "/bin"])},
        capture_output=True,
        text=True,
        check=False,
    )
    for machine in MACHINES:
        shutil.rmtree(tmp_path / machine / "insitu", ignore_errors=True)
    output = result.stdout
    assert result.returncode == 0, output + result.stderr

    assert re.findall(r"knock (\d+)", output) == ["1", "124", "124", "124"]
    assert re.findall(r"^LISTEN +\d+ +\d+ +(\S+)", output, re.MULTILINE) == ["127.0.0.1:7081"]
    coefficients = re.findall(r"^\w+ +(-?\d\.\d{12}) +(-?\d\.\d{12})$", output, re.MULTILINE)
    assert len(coefficients) == 10
    assert all(abs(float(ours) - float(pooled)) <= 1e-8 for ours, pooled in coefficients)
    for site in SITES:
        assert f'insitu_site_online{{site="{site}"}} 1' in output
    assert 'insitu_jobs_total{outcome="refused"} 1' in output
