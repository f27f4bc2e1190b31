// Package e2e drives the real sluice and sluice-guest as a user does. Its tests
// carry the build tag "integration", and are named for the promises in
// docs/security.md.
//
// They take the programs from the folder in SLUICE_TEST_BIN, by default the
// checkout's bin, and the kernel and the image from the cache that `sluice
// setup` filled. Every service that they reach is their own, on loopback.
package e2e
