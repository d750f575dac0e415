package kernel

//go:generate go run -C gen . -out ../loops_amd64.s -stubs ../loops_amd64.go -pkg kernel
//go:generate go run -C gen ./neon -out ../loops_arm64.s -stubs ../loops_arm64.go
