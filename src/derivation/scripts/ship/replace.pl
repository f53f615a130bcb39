# replace.pl KIND FILE BASE [PATH REPLACEMENT]...: replaces those paths in the file, and without any, prints all that it has.
# A replacement that starts with a slash follows BASE, which is an expansion of a variable. KIND `shell` quotes that.
use strict;

my ($kind, $name, $base, %new) = @ARGV;
my $path = qr{(?: (?<![\w.\})]) | (?<=-[ILR]) | (?<=-isystem) ) /(?:opt|usr)/[\w+./~@-]+}x;
open my $file, '+<:raw', $name or die "$name: $!";
my $text = do { local $/; <$file> };
unless (%new) {
    print "$_\n" for $text =~ /$path/g;
    exit;
}

sub replaced {
    my ($part, $spelled) = @_;
    return $part =~ s{$path}{ exists $new{$&} ? $new{$&} =~ s{^/}{$spelled/}r : $& }ger;
}

if ($kind eq 'shell') {
    $text =~ s{
        (?<literal> \\. | (?<!\S)\#\N* | <<-?[ ]*['"\\](?<end>\w+) .*? ^\s*\k<end>$ )
      | (?<double> "(?:[^"\\]++|\\.)*+" | (?<!<)<<-?[ ]*(?<tag>[A-Za-z_]\w*) .*? ^\s*\k<tag>$ )
      | (?<single> '[^']*' )
      | $path
    }{
        defined $+{literal} ? $& : replaced("$&", defined $+{double} ? $base : defined $+{single} ? qq('"$base"') : qq("$base"))
    }gemsx;
} else {
    $text = replaced($text, $base);
}
seek $file, 0, 0;
truncate $file, 0;
print $file $text;
close $file or die "$name: $!";
