# for-clangd.pl FOLDER: rewrites a compile_commands.json of /src for the files in the folder, and nvcc's commands as Clang's.
use strict;
use warnings;
use Text::ParseWords;

my $project = shift;
my $directory;

sub decode { $_[0] =~ s/\\(["\\\/])/$1/gr }
sub encode { '"' . ($_[0] =~ s/(["\\])/\\$1/gr =~ s/([\x00-\x1f])/sprintf '\\u%04x', ord $1/ger) . '"' }

# What patches and pinned sources have added is only in the copy.
sub own {
  my ($flag, $path) = $_[0] =~ m{^(-I|-isystem=?|)(?:\.\.)?/src((?:/.*)?)$}s or return $_[0];
  -e "$project$path" ? "$flag$project$path" : $_[0];
}

sub expand {
  my @words;
  while (defined(my $word = shift)) {
    if ($word ne '--options-file') { push @words, $word; next }
    my $path = shift;
    open my $file, '<', $path =~ m{^/} ? $path : "$directory/$path" or next;
    push @words, shellwords(<$file>);
  }
  @words;
}

# Of nvcc's flags, only those that change what the source means are kept.
sub as_clang {
  my @words = expand(@_[1 .. $#_]);
  my ($architecture) = map { /compute_(\d+)|sm_(\d+)/ ? $1 // $2 : () } @words;
  my @kept = ('clang++', '-xcuda', '--cuda-host-only', '-Wno-unknown-cuda-version');
  push @kept, "--cuda-path=$ENV{CUDA_HOME}" if $ENV{CUDA_HOME};
  push @kept, "--cuda-gpu-arch=sm_$architecture" if $architecture;
  # Clang's own headers include one of cuRAND's, which an image need not have.
  push @kept, '-idirafter', '/build/clangd/include';
  while (defined(my $word = shift @words)) {
    if ($word =~ /^-(I|D|U|isystem|include)$/) { push @kept, $word, shift @words }
    elsif ($word =~ /^-isystem=(.*)/s) { push @kept, '-isystem', $1 }
    elsif ($word =~ /^-(I|D|U|std=)/) { push @kept, $word }
    elsif ($word eq '-c') { push @kept, $word, shift @words }
  }
  @kept;
}

mkdir '/build/clangd/include';
open my $stub, '>', '/build/clangd/include/curand_mtgp32_kernel.h' or die $!;

# Both build systems write one field to a line, and the folder first.
while (<STDIN>) {
  my ($head, $key, $value, $tail) = /^(\s*)"(directory|command|file)": "(.*)"(,?\s*)$/ or do { print; next };
  $value = decode $value;
  if ($key eq 'command') {
    my @words = shellwords $value;
    @words = as_clang @words if $words[0] =~ /nvcc$/;
    print $head, '"arguments": [', join(', ', map { encode own $_ } @words), ']', $tail;
  } else {
    $directory = $value if $key eq 'directory';
    print $head, qq("$key": ), encode($key eq 'file' ? own $value : $value), $tail;
  }
}
