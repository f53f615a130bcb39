# keystore.pl FILE: gives each certificate in a Java key store the date $SOURCE_DATE_EPOCH. Any other file stays as it is.
use strict;
use IPC::Open2;

open my $file, '+<:raw', $ARGV[0] or die "$ARGV[0]: $!";
my $store = do { local $/; <$file> };
my ($magic, $version, $count) = unpack 'N3', $store;
exit unless $magic == 0xfeedfeed && $version == 2;

# An entry is its kind, an alias, a date in milliseconds, a type and the certificate.
my @entries = unpack "x12 (N n/a Q> n/a N/a)$count", $store;
for (my $i = 0; $i < @entries; $i += 5) {
    exit unless $entries[$i] == 2;
    $entries[$i + 2] = $ENV{SOURCE_DATE_EPOCH} * 1000;
}

# A store ends in the SHA-1 of its password in UTF-16, a fixed phrase, and its bytes.
sub checksum {
    open2(my $from, my $to, 'sha1sum');
    print $to pack('n*', unpack 'C*', 'changeit'), 'Mighty Aphrodite', @_;
    close $to;
    return pack 'H40', scalar <$from>;
}
exit unless checksum(substr $store, 0, -20) eq substr $store, -20;
my $body = pack 'N3 (N n/a Q> n/a N/a)*', $magic, $version, $count, @entries;
seek $file, 0, 0;
print $file $body, checksum($body);
close $file or die "$ARGV[0]: $!";
