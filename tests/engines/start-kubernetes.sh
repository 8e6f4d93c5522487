# shellcheck shell=bash
# A Kubernetes of one node, with a pod network, Services and DNS. Its kubelet lets anyone in, so
# it belongs in private namespaces only.

# Keeps the kubelet from changing the machine's sysctls, cgroups and state folders.
shield_the_machine() {
    local setting file mount
    for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
        kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
        file="$(mktemp -p "$PWD")"
        echo "${setting#*=}" >"$file"
        mount --bind "$file" "/proc/sys/${setting%=*}"
    done
    for mount in $(findmnt -rn -t cgroup,cgroup2 -o TARGET); do
        mount -o remount,bind,ro "$mount"
    done
    for mount in /run /var/log /var/lib; do
        mount -t tmpfs private "$mount"
    done
}

start_control_plane() {
    local etcd=http://127.0.0.1:2379 user
    openssl genrsa -out accounts.key 2048 2>/dev/null
    printf '%s\n' admin-token,admin,1,system:masters tester-token,tester,2 >tokens.csv
    openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=tester -keyout tester.key -out tester.crt 2>/dev/null
    daemon etcd etcd --data-dir /var/lib/etcd --listen-client-urls $etcd --advertise-client-urls $etcd
    daemon apiserver kube-apiserver --etcd-servers=$etcd --bind-address=127.0.0.1 \
        --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --cert-dir=certs \
        --token-auth-file=tokens.csv --client-ca-file=tester.crt --authorization-mode=RBAC \
        --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key \
        --service-account-issuer=https://127.0.0.1:6443 --service-cluster-ip-range=10.96.0.0/24 \
        --kubelet-preferred-address-types=Hostname
    within 60 test -s certs/apiserver.crt

    export KUBECONFIG="$PWD/kubeconfig" KUBECACHEDIR="$PWD/cache"
    {
        kubectl config set-cluster local --server=https://127.0.0.1:6443 \
            --certificate-authority=certs/apiserver.crt --embed-certs
        kubectl config set-credentials admin --token=admin-token
        # The tester logs in as on a cluster of one's own, or as on a managed one.
        kubectl config set-credentials tester --client-certificate=tester.crt --client-key=tester.key
        kubectl config set-credentials plugin --exec-command=cat --exec-arg="$HERE/node/credential.json" \
            --exec-api-version=client.authentication.k8s.io/v1beta1
        for user in admin tester plugin; do
            kubectl config set-context $user --cluster=local --user=$user
        done
        kubectl config use-context admin
    } >/dev/null
    within 90 kubectl get --raw /readyz

    local common=(--kubeconfig="$KUBECONFIG" --secure-port=0 --leader-elect=false)
    daemon controllers kube-controller-manager "${common[@]}" \
        --service-account-private-key-file=accounts.key --root-ca-file=certs/apiserver.crt
    daemon scheduler kube-scheduler "${common[@]}"
}

# import_image NAME PROGRAM ENTRYPOINT_JSON: an image of one program and its libraries.
import_image() (
    mkdir -p "images/$1/root/bin"
    cd "images/$1" || exit
    cp "$(command -v "$2")" "root/bin/$2"
    { ldd "root/bin/$2" 2>&1 || true; } | { grep -o '/[^ ]*' || true; } | xargs -r cp -L --parents -t root
    tar -C root -cf layer.tar .
    jq -n --arg layer "sha256:$(sha256sum layer.tar | cut -d' ' -f1)" --argjson entrypoint "$3" \
        --arg architecture "$(dpkg --print-architecture)" \
        '{$architecture, os: "linux", config: {Entrypoint: $entrypoint, Env: ["PATH=/bin"]},
          rootfs: {type: "layers", diff_ids: [$layer]}}' >config.json
    jq -n --arg name "localhost/$1:test" \
        '[{Config: "config.json", RepoTags: [$name], Layers: ["layer.tar"]}]' >manifest.json
    tar -c config.json manifest.json layer.tar |
        ctr -n k8s.io images import --snapshotter native - >/dev/null
)

start_node() {
    cp -r "$HERE/node" .
    sed -i "s|@FOLDER@|$PWD|; s|@NODE@|$NODE|" node/*.* node/cni/*
    daemon containerd containerd -c node/containerd.toml
    within 30 ctr --timeout 1s version
    import_image pause busybox '["busybox", "sleep", "99999"]'
    import_image redis redis-server null
    import_image chatstorm chatstorm '["chatstorm"]'

    daemon kubelet kubelet --config=node/kubelet.yaml --kubeconfig="$KUBECONFIG" \
        --root-dir="$PWD/kubelet" --cert-dir="$PWD/kubelet-certs" --hostname-override=127.0.0.1 \
        --node-ip="$NODE"
    # With these at 0, it leaves the kernel's connection tracking as it is.
    daemon proxy kube-proxy --kubeconfig="$KUBECONFIG" --hostname-override=127.0.0.1 \
        --conntrack-max-per-core=0 --conntrack-tcp-timeout-established=0 \
        --conntrack-tcp-timeout-close-wait=0 --oom-score-adj=0 --iptables-localhost-nodeports=false \
        --healthz-bind-address= --metrics-bind-address=
    daemon dns coredns -conf node/dns.conf
    within 90 kubectl wait --for=condition=Ready --timeout=1s node/127.0.0.1
}

shield_the_machine
start_control_plane
start_node
