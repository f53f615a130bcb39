#!/bin/bash
# Installs the downloaded .deb files with dpkg, then removes what would differ between two builds.
set -euo pipefail
umask 022
export DEBIAN_FRONTEND=noninteractive LC_ALL=C TZ=UTC SOURCE_DATE_EPOCH=315532800
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
cd /run/envgen/downloads

bootstrap() {
  mkdir -p /etc/dpkg/dpkg.cfg.d /var/lib/dpkg /var/lib/envgen
  touch /var/lib/dpkg/{status,available}
  printf '%s\n' force-unsafe-io path-exclude=/usr/share/{doc,info,locale,man}/\* \
    'path-include=/usr/share/doc/*/copyright' 'path-include=/usr/share/man/man[1-9]' >/etc/dpkg/dpkg.cfg.d/envgen
  printf '#!/bin/sh\n# No service starts in an image build.\nexit 101\n' >/usr/sbin/policy-rc.d
  chmod +x /usr/sbin/policy-rc.d

  local deb debs
  mapfile -t debs < <(grep . order)
  for deb in "${debs[@]}"; do
    # Other maintainer scripts need its users and groups.
    [[ $(dpkg-deb --field "$deb" Package) != base-passwd ]] || dpkg --install --force-depends "$deb"
  done
  dpkg --install --force-depends "${debs[@]}"
  dpkg-query --show --showformat '${Package}\n' >/var/lib/envgen/base-debs
}

# A blank line ends a wave. What a package pre-depends on must be configured by an earlier call of dpkg.
install_waves() {
  local wave=() deb
  while read -r deb; do
    if [[ -n $deb ]]; then
      wave+=("$deb")
    else
      dpkg --install --auto-deconfigure --force-confnew "${wave[@]}" </dev/null
      wave=()
    fi
  done < <(cat order && echo)
}

# generated FOLDER TEST...: runs `find` on what maintainer scripts have made there. What dpkg unpacks keeps its older time.
generated() { [[ ! -d $1 ]] || find "$1" -newermt "@$started" "${@:2}"; }

started=$((EPOCHSECONDS - 1))
if [[ -s /var/lib/dpkg/status ]]; then install_waves; else bootstrap; fi

problems=$(dpkg --audit)
if [[ -n $problems ]]; then
  echo "$problems" >&2
  exit 1
fi
rm -f /var/log/{dpkg,alternatives,fontconfig}.log /var/cache/ldconfig/aux-cache /var/lib/dpkg/*-old \
  /var/cache/debconf/*-old /var/lib/dbus/machine-id
[[ ! -f /etc/machine-id ]] || : >/etc/machine-id
# Private keys are random, and everybody who has the image would share them.
generated /etc/ssh -name 'ssh_host_*_key*' -delete
generated /etc/ssl \( -name 'ssl-cert-snakeoil.*' -o -lname ssl-cert-snakeoil.pem \) -delete
# A cache for starting Java, which follows the builder's memory.
generated /usr/lib/jvm -name 'classes*.jsa' -delete
generated /etc/ssl/certs/java -name cacerts -type f -exec perl /run/envgen/scripts/keystore.pl {} +
