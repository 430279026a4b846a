# Machines on Amazon EC2. It has never been run against the real cloud.
# To change it, copy it and give `sh aws.sh create` and so on as your own commands, with REGION,
# IMAGE, MACHINE_TYPE, SECURITY_GROUP, ADDRESS (public or private) and HOST_KEY=true set.
set -e

ec2() {
    AWS_PAGER='' aws ec2 "$@" --region="$REGION" --output=text
}

not_terminated() {
    ec2 describe-instances --query="Reservations[].Instances[].$2" --filters \
        "Name=tag:Name,Values=$1" Name=instance-state-name,Values=pending,running,stopping,stopped
}

create() {
    set -- --associate-public-ip-address
    field=PublicIpAddress
    if [ "$ADDRESS" = private ]; then
        field=PrivateIpAddress
        set -- --no-associate-public-ip-address
    fi
    [ -z "$SUBNET" ] || set -- "$@" --subnet-id="$SUBNET"
    [ -z "$KEY_NAME" ] || set -- "$@" --key-name="$KEY_NAME"
    tags=$(echo "Name=$WORKTRIAL_MACHINE,$WORKTRIAL_LABELS" |
        sed 's/\([^=,]*\)=\([^,]*\)/{Key=\1,Value=\2}/g')
    # With no --iam-instance-profile, it has no role.
    id=$(ec2 run-instances "$@" --image-id="$IMAGE" --instance-type="$MACHINE_TYPE" --count=1 \
        --security-group-ids="$SECURITY_GROUP" --client-token="$WORKTRIAL_MACHINE" \
        --instance-initiated-shutdown-behavior=terminate --metadata-options=HttpTokens=required \
        --tag-specifications "ResourceType=instance,Tags=[$tags]" "ResourceType=volume,Tags=[$tags]" \
        --query='Instances[0].InstanceId')
    ec2 wait instance-running --instance-ids="$id"
    # cloud-init prints the host keys to the console on the first boot.
    while [ -n "$HOST_KEY" ]; do
        ec2 get-console-output --instance-id="$id" --latest --query=Output |
            sed -n '/BEGIN SSH HOST KEY KEYS/,/END SSH HOST KEY KEYS/p' |
            grep -o 'ssh-ed25519 [A-Za-z0-9+/]\{68\}' && break
        sleep 5
    done
    ec2 describe-instances --instance-ids="$id" --query="Reservations[0].Instances[0].$field"
}

destroy() {
    ids=$(not_terminated "$WORKTRIAL_MACHINE" InstanceId)
    for id in $ids; do
        ec2 terminate-instances --instance-ids="$id"
    done
}

list() {
    not_terminated 'worktrial-*' "Tags[?Key=='Name'].Value"
}

"$@"
