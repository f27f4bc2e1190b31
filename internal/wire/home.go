package wire

// Codename stands, in the files of Prepare, for VERSION_CODENAME in the image's
// /etc/os-release.
const Codename = "{codename}"

// JavaTrustStore is the path, from the user's home, of the sandbox's authority in
// a form that Java reads.
const JavaTrustStore = ".sluice/cacerts"
