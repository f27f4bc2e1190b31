// Package e2e drives the real programs as a user does. Its tests
// carry the build tag "integration", and are named for the promises in
// docs/security.md.
//
// They take the programs from the folder in SLUICE_TEST_BIN, by default the
// checkout's bin, and the kernel and the image from the cache that `sluice
// setup` filled. Every service that they reach is their own, on loopback.
//
// The tests named TestConformance… and TestP10… have a subtest for each driver.
// Compiled with `go test -c`, the former need neither Go nor npm.
//
//	SLUICE_TEST_DRIVERS      qemu,gvisor,container by default; also crun and firecracker
//	SLUICE_TEST_CLIENTS_DRIVER  the one for the tests named TestClients…; container by default
//	SLUICE_TEST_FIRECRACKER  a Firecracker with its jailer beside it, if none is installed
//	SLUICE_TEST_ROGUE        test/rogue, built; by default the tests build it
//	SLUICE_TEST_CHROMIUM     the browser; chromium on the PATH by default
//	SLUICE_TEST_SCREENSHOTS  a folder for pictures of the pages
//	SLUICE_TEST_PREVIOUS     a folder with the previous release's programs; by default the tests build them
//	SLUICE_TEST_DIST         a folder with what `make dist` built; by default the tests run that
//	SLUICE_TEST_TEMPORAL     test/temporal, built; by default the tests build it
//	SLUICE_TEST_SLOWNESS     multiplies every wait; 1 by default
//	SLUICE_TEST_JOBS         how many tests run at once; 3 by default
package e2e
