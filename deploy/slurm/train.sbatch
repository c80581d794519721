#!/usr/bin/env bash
#SBATCH --job-name=headrace
#SBATCH --time=12:00:00
# Usage: sbatch train.sbatch TRAINER RECIPE [NEXT_RECIPE]
# Each task runs `TRAINER RECIPE`. The environment has HEADRACE_CLUSTER and a tenant's keys.
set -euo pipefail
trainer=$1 recipe=$2 next=${3:-}

# The job before this one had the nodes keep these steps, and nobody needs them after this one.
# A recipe may follow itself, and its file then has the next job's id.
own=$(cat "$recipe.intent" 2> /dev/null) || true
release() {
  [ -z "$own" ] || headrace intents cancel "$own" || true
  [ "$(cat "$recipe.intent" 2> /dev/null)" != "$own" ] || rm -f "$recipe.intent"
}
trap release EXIT

# It opens the next job's sources, and the nodes do the rest behind this job's own reads. The lease
# must outlast this job and the next one's wait in the queue. A hint that fails costs only speed.
if [ -n "$next" ]; then
  earlier=$(cat "$next.intent" 2> /dev/null) || true # This job's, before it was requeued.
  [ -z "$earlier" ] || [ "$earlier" = "$own" ] || headrace intents cancel "$earlier" || true
  timeout --kill-after 5 60 headrace warm --steps "${WARM_STEPS:-0:200}" --priority background \
    --ttl "${WARM_TTL:-2d}" -- "$next" > "$next.intent" || echo "The next job will start cold." >&2
fi

srun "$trainer" "$recipe"
