# Machines on Google Compute Engine. It has never been run against the real cloud.
# To change it, copy it and give `sh gcloud.sh create` and so on as your own commands, with
# PROJECT, ZONE, IMAGE, MACHINE_TYPE, ADDRESS (public or private) and HOST_KEY=true set.
set -e

instances() {
    gcloud compute instances "$@" --project="$PROJECT" --quiet
}

create() {
    set --
    [ -z "$SUBNET" ] || set -- "$@" --subnet="$SUBNET"
    [ -z "$HAS_GPUS" ] || set -- "$@" --maintenance-policy=TERMINATE # A GPU cannot migrate.
    field='accessConfigs[0].natIP'
    if [ "$ADDRESS" = private ]; then
        field=networkIP
        set -- "$@" --no-address
    fi
    address=$(instances create "$WORKTRIAL_MACHINE" --zone="$ZONE" "$@" \
        --image="$IMAGE" --machine-type="$MACHINE_TYPE" --labels="$WORKTRIAL_LABELS" \
        --no-service-account --no-scopes --metadata=enable-guest-attributes=TRUE \
        --format="value(networkInterfaces[0].$field)")
    # Google's guest agent publishes the host keys on the first boot.
    while [ -n "$HOST_KEY" ]; do
        instances get-guest-attributes "$WORKTRIAL_MACHINE" --zone="$ZONE" \
            --query-path=hostkeys/ --format='value(key,value)' | grep '^ssh-ed25519' && break
        sleep 7 # A machine may be asked ten times a minute.
    done
    echo "$address"
}

destroy() {
    instances delete "$WORKTRIAL_MACHINE" --zone="$ZONE"
}

list() {
    instances list --zones="$ZONE" --filter='name~^worktrial-' --format='value(name)'
}

"$@"
