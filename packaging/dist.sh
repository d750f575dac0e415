#!/bin/sh
# Builds the archives and Debian packages of VERSION in DIR. One commit and one toolchain give the same bytes.
set -eu
usage="usage: $0 VERSION DIR [ARCH]..."
version=${1:?$usage} out=${2:?$usage}
shift 2
[ $# -gt 0 ] || set -- amd64 arm64

fail() {
	echo "dist: $*" >&2
	exit 1
}

case $version in
*[!0-9A-Za-z.+-]* | [!v]* | v[!0-9]* | v) fail "version \"$version\" is not like v1.2.0 or v1.2.0-rc.1" ;;
esac
for arch; do
	[ "$arch" = amd64 ] || [ "$arch" = arm64 ] || fail "architecture \"$arch\" is neither amd64 nor arm64"
done
command -v dpkg-deb >/dev/null || fail "this needs dpkg-deb, from the package dpkg"

umask 022
mkdir -p -- "$out"
out=$(CDPATH='' cd -- "$out" && pwd)
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'exit 1' HUP INT TERM
mkdir "$scratch/out"

: "${SOURCE_DATE_EPOCH:=$(git log -1 --format=%ct 2>/dev/null || date +%s)}"
export SOURCE_DATE_EPOCH CGO_ENABLED=0 GOOS=linux GOAMD64=v1 GOARM64=v8.0 LC_ALL=C
programs="./switchd ./bench/braid-bench"
debian_version=$(echo "${version#v}" | sed 's/-/~/; s/-/./g') # "~" sorts before the release, as "-" does for Go

# notices prints the licences of the code that is linked into the programs.
notices() {
	echo "The programs contain the Go runtime and these modules, each under its own licence."
	# shellcheck disable=SC2086 # a list
	go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}}@{{.Version}} {{.Dir}}{{end}}{{end}}' $programs >"$scratch/modules"
	sort -u "$scratch/modules" | while read -r module dir; do
		printf '\n==== %s\n\n' "$module"
		find "$dir" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' \) | sort >"$scratch/texts"
		[ -s "$scratch/texts" ] || fail "found no licence in $dir"
		while read -r text; do cat "$text"; done <"$scratch/texts"
	done
	printf '\n==== Go\n\n'
	cat "$(go env GOROOT)/LICENSE" 2>/dev/null || echo "See https://go.dev/LICENSE" # distributions move the file
}

# lay_out fills $tree with what both kinds of package hold.
lay_out() {
	# shellcheck disable=SC2086 # a list
	go build -trimpath -buildvcs=false -o "$tree/bin/" \
		-ldflags "-s -w -X github.com/braid-collectives/braid/internal/version.stamped=$version" $programs
	mkdir "$tree/systemd" "$tree/docs" "$tree/monitoring"
	install -m 644 packaging/prometheus-alerts.yaml packaging/grafana-dashboard.json "$tree/monitoring"
	install -m 644 packaging/braid-switchd.service packaging/braid-switchd.default "$tree/systemd"
	find docs -maxdepth 1 -type f -exec install -m 644 -t "$tree/docs" {} +
	find . -maxdepth 1 \( -name README.md -o -name LICENSE \) -exec install -m 644 -t "$tree" {} +
	notices >"$tree/NOTICES"
}

# libraries adds lib/ and include/ to $tree. They alone need a C compiler for the architecture.
libraries() {
	case $GOARCH in
	"$(go env GOHOSTARCH)") compiler=${CC:-gcc} ;;
	amd64) compiler=x86_64-linux-gnu-gcc ;;
	arm64) compiler=aarch64-linux-gnu-gcc ;;
	esac
	if command -v "${compiler%% *}" >/dev/null; then
		CC=$compiler VERSION=$version client/c/build.sh "$tree"
		find "$tree/include" "$tree/lib" -type f -exec chmod 644 {} +
	else
		echo "dist: there is no $compiler, so the $GOARCH packages lack the C library and NCCL's plugin" >&2
	fi
}

archive() {
	tar --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" -C "$scratch" -cf "$tree.tar" "$name"
	gzip -n <"$tree.tar" >"$scratch/out/$name.tar.gz"
}

# debian takes $tree apart.
debian() {
	root=$tree.deb
	mkdir -p "$root/DEBIAN" "$root/etc/braid" "$root/etc/default" "$root/lib/systemd/system" "$root/usr/share/doc"
	mv "$tree/bin" "$root/usr"
	if [ -d "$tree/lib" ]; then
		mv "$tree/lib" "$tree/include" "$root/usr"
		echo "activate-noawait ldconfig" >"$root/DEBIAN/triggers"
	fi
	mv "$tree/systemd/braid-switchd.service" "$root/lib/systemd/system"
	mv "$tree/systemd/braid-switchd.default" "$root/etc/default/braid-switchd"
	rmdir "$tree/systemd"
	mv "$tree" "$root/usr/share/doc/braid"
	size=$(find "$root" -type f -exec cat {} + | wc -c)
	sed "s/@VERSION@/$debian_version/; s/@ARCH@/$GOARCH/; s/@SIZE@/$((size / 1024))/" packaging/debian/control >"$root/DEBIAN/control"
	(cd "$root" && find lib usr -type f -exec md5sum {} + | sort -k 2) >"$root/DEBIAN/md5sums"
	install -m 644 packaging/debian/conffiles "$root/DEBIAN"
	install -m 755 packaging/debian/postinst packaging/debian/prerm packaging/debian/postrm "$root/DEBIAN"
	find "$root" -exec touch -h -d "@$SOURCE_DATE_EPOCH" {} +
	dpkg-deb --root-owner-group -Zgzip -z6 --build "$root" "$scratch/out/braid_${debian_version}_$GOARCH.deb" >/dev/null
}

for GOARCH; do
	export GOARCH
	name=braid-$version-linux-$GOARCH
	tree=$scratch/$name
	lay_out
	libraries
	archive
	debian
done
cd "$scratch/out"
sums=$(sha256sum braid*)
echo "$sums" | tee SHA256SUMS
mv -- * "$out"
