//! `audit`, on binaries that are really built to break each rule.

use crate::support::Workspace;
use crate::support::engine::turn;

const BUILD: &str = r#"
mkdir -p $PREFIX/{bin,lib,old,private} /build/lib
cd $PREFIX
echo 'int f() { return 0; }' >/tmp/f.c
echo 'int main() {}' >/tmp/main.c
library() { gcc -shared -fPIC -Wl,--no-as-needed /tmp/f.c -o "$1" -Wl,-soname,"${1##*/}" "${@:2}"; }
nvcc -arch=sm_75 -Xcompiler -fPIC -c /src/kernel.cu -o /tmp/one.o
nvcc -gencode=arch=compute_75,code=sm_75 -gencode=arch=compute_90,code=sm_90 -Xcompiler -fPIC -c /src/kernel.cu -o /tmp/both.o

library lib/libfine.so.1 /tmp/both.o -lcudart -L$CUDA_HOME/lib/stubs -lcuda
library lib/libone.so /tmp/one.o -lcudart

for name in libsqlite3.so.0 libjemalloc.so.2; do library /tmp/$name; done
library /build/lib/libleft.so
library lib/libunresolved.so /tmp/libsqlite3.so.0 /tmp/libjemalloc.so.2 /build/lib/libleft.so
rm /tmp/*.so.*
library lib/libopenmp.so -lgomp

library lib/libstubbed.so -Wl,-rpath,$CUDA_HOME/lib/stubs
library lib/libcompat.so -Wl,-rpath,/usr/local/cuda/compat
library lib/libempty.so -Wl,-rpath,/opt/project/lib:
library lib/libtree.so -Wl,-rpath,/build/lib

gcc /tmp/main.c -o bin/new

library old/libcodec.so.62
library private/libcodec.so.8
library lib/libimage.so old/libcodec.so.62 -Wl,-rpath,'$ORIGIN/../old'
library lib/libmixed.so lib/libimage.so private/libcodec.so.8 -Wl,-rpath,'$ORIGIN:$ORIGIN/../private'
"#;

#[test]
#[ignore = "needs an engine"]
fn each_rule_catches_a_binary_that_breaks_it() {
    let _turn = turn("docker");
    let workspace = Workspace::real(
        r#"packages.cuda = "12.4"
        gpu.architectures = ["75", "90"]
        glibc = "2.31"
        project = { path = "src", build.script = "bash -eu build.sh" }"#,
    );
    workspace
        .write("src/build.sh", BUILD)
        .write("src/kernel.cu", "__global__ void kernel(int *x) { *x = 1; }")
        .ok("lock");
    let output = workspace.run("audit --engine docker --json");
    assert_eq!(output.code, Some(1), "{}", output.stderr);
    let text = &output.stderr[output.stderr.find("symbol-version: ").unwrap()..];
    insta::assert_snapshot!(text.rsplit_once("audit: ").unwrap().0);
    assert_eq!(output.json()["findings"][0]["file"], "/opt/project/bin/new");
}
