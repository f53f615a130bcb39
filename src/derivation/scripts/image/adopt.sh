#!/bin/bash
# Gives somebody else's image what the other scripts expect of a base. Its apt sources are never read.
set -euo pipefail
umask 022

mkdir -p /etc/dpkg/dpkg.cfg.d /var/lib/envgen
echo force-unsafe-io >/etc/dpkg/dpkg.cfg.d/envgen-image
printf '#!/bin/sh\n# No service starts in an image build.\nexit 101\n' >/usr/sbin/policy-rc.d
chmod +x /usr/sbin/policy-rc.d

# `?` stands for the files that no package owns.
{
  dpkg-query --show --showformat '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p'
  echo '?'
} >/var/lib/envgen/base-debs
