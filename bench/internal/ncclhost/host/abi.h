/*
 * What NCCL expects of a plugin, declared apart from the plugin's own view of it. Types and members have NCCL's names,
 * so that NCCL's headers can take this file's place.
 */
#include <stddef.h>
#include <stdint.h>

typedef enum { ncclSuccess = 0, ncclInvalidArgument = 4, ncclInvalidUsage = 5, ncclRemoteError = 6 } ncclResult_t;
typedef enum { ncclSum, ncclProd, ncclMax, ncclMin, ncclAvg } ncclRedOp_t;
typedef enum {
	ncclInt8, ncclUint8, ncclInt32, ncclUint32, ncclInt64, ncclUint64, ncclFloat16, ncclFloat32, ncclFloat64,
	ncclBfloat16, ncclFloat8e4m3, ncclFloat8e5m2, ncclNumTypes
} ncclDataType_t;
typedef enum { ncclFuncAllGather = 2, ncclFuncReduceScatter = 3, ncclFuncAllReduce = 4 } ncclFunc_t;
typedef enum { NCCL_LOG_WARN = 2, NCCL_LOG_INFO = 3 } ncclDebugLogLevel;
typedef void (*ncclDebugLogger_t)(ncclDebugLogLevel, unsigned long, const char *, int, const char *, ...);

enum { NCCL_NET_HANDLE_MAXSIZE = 128, NCCL_NET_MAX_REQUESTS = 32, NCCL_NET_OPTIONAL_RECV_COMPLETION = 1 };
enum { NCCL_PTR_HOST = 1, NCCL_PTR_CUDA = 2 };
enum { NCCL_ALGO_TREE, NCCL_ALGO_RING, NCCL_ALGO_COLLNET_DIRECT, NCCL_ALGO_COLLNET_CHAIN, NCCL_ALGO_NVLS, NCCL_NUM_ALGORITHMS = 7 };
enum { NCCL_PROTO_LL = 0, NCCL_PROTO_SIMPLE = 2, NCCL_NUM_PROTOCOLS = 3 };

typedef struct { int trafficClass; } ncclNetCommConfig_v10_t, ncclNetCommConfig_v11_t, ncclNetCommConfig_v12_t;
typedef struct { void *mhandle, *address; size_t size; } ncclNetSGE_v12_t;
typedef struct device_handle ncclNetDeviceHandle_v12_t;

#define CALL(name, ...) ncclResult_t (*name)(__VA_ARGS__)

#define PROPERTIES(devices, more)                                                             \
	struct {                                                                              \
		char *name, *pciPath;                                                         \
		uint64_t guid;                                                                \
		int ptrSupport, regIsGlobal, forceFlush, speed, port;                         \
		float latency;                                                                \
		int maxComms, maxRecvs, netDeviceType, netDeviceVersion;                      \
		struct { int ndevs, devs[devices]; } vProps;                                  \
		size_t maxP2pBytes, maxCollBytes;                                             \
		more                                                                          \
	}
typedef PROPERTIES(4, ) ncclNetProperties_v10_t;
typedef PROPERTIES(4, int maxMultiRequestSize;) ncclNetProperties_v11_t;
typedef PROPERTIES(8, int maxMultiRequestSize; int16_t railId; int16_t planeId;) ncclNetProperties_v12_t;

#define REGIONS                                                              \
	CALL(regMr, void *, void *, size_t, int, void **);                   \
	CALL(regMrDmaBuf, void *, void *, size_t, int, uint64_t, int, void **); \
	CALL(deregMr, void *, void *)

#define NET(version, initialize, listening, connecting, more)                                       \
	typedef struct {                                                                            \
		const char *name;                                                                   \
		initialize;                                                                         \
		CALL(devices, int *);                                                               \
		CALL(getProperties, int, ncclNetProperties_##version##_t *);                        \
		listening;                                                                          \
		connecting;                                                                         \
		CALL(accept, void *, void **, ncclNetDeviceHandle_v12_t **);                        \
		REGIONS;                                                                            \
		CALL(isend, void *, void *, size_t, int, void *, void *, void **);                  \
		CALL(irecv, void *, int, void **, size_t *, int *, void **, void **, void **);      \
		CALL(iflush, void *, int, void **, int *, void **, void **);                        \
		CALL(test, void *, int *, int *);                                                   \
		CALL(closeSend, void *);                                                            \
		CALL(closeRecv, void *);                                                            \
		CALL(closeListen, void *);                                                          \
		void *getDeviceMr, *irecvConsumed, *makeVDevice;                                    \
		more                                                                                \
	} ncclNet_##version##_t

#define COLLNET(version, initialize, listening, more)                                                                    \
	typedef struct {                                                                                                 \
		const char *name;                                                                                        \
		initialize;                                                                                              \
		CALL(devices, int *);                                                                                    \
		CALL(getProperties, int, ncclNetProperties_##version##_t *);                                             \
		listening;                                                                                               \
		CALL(connect, void **, int, int, void *, void **);                                                       \
		CALL(reduceSupport, ncclDataType_t, ncclRedOp_t, int *);                                                 \
		REGIONS;                                                                                                 \
		CALL(iallreduce, void *, void *, void *, size_t, ncclDataType_t, ncclRedOp_t, void *, void *, void **);  \
		CALL(iallgather, void *, void *, int, ncclNetSGE_v12_t *, size_t, size_t, size_t, void *, void **);      \
		CALL(ireducescatter, void *, int, ncclNetSGE_v12_t *, void *, size_t, size_t, size_t, ncclDataType_t,    \
		     ncclRedOp_t, void *, void **);                                                                      \
		CALL(iflush, void *, void *, int, void *, void **);                                                      \
		CALL(test, void *, int *, int *);                                                                        \
		CALL(closeColl, void *);                                                                                 \
		CALL(closeListen, void *);                                                                               \
		void *makeVDevice;                                                                                       \
		more                                                                                                     \
	} ncclCollNet_##version##_t

NET(v10, CALL(init, ncclDebugLogger_t, void *), CALL(listen, int, void *, void **),
    CALL(connect, int, ncclNetCommConfig_v10_t *, void *, void **, ncclNetDeviceHandle_v12_t **), );
COLLNET(v10, CALL(init, ncclDebugLogger_t), CALL(listen, int, void *, void **), );

#define WITH_CONTEXTS(version)                                                                                     \
	NET(version, CALL(init, void **, uint64_t, ncclNetCommConfig_v12_t *, ncclDebugLogger_t, void *),          \
	    CALL(listen, void *, int, void *, void **),                                                            \
	    CALL(connect, void *, int, void *, void **, ncclNetDeviceHandle_v12_t **),                             \
	    CALL(finalize, void *); void *setNetAttr;);                                                            \
	COLLNET(version, CALL(init, void **, uint64_t, ncclDebugLogger_t), CALL(listen, void *, int, void *, void **), \
		CALL(finalize, void *);)
WITH_CONTEXTS(v11);
WITH_CONTEXTS(v12);

#define GET_COLL_INFO CALL(getCollInfo, void *, ncclFunc_t, size_t, int, float **, int, int, int, int *)
#define TUNER_INIT CALL(init, void **, uint64_t, size_t, size_t, ncclDebugLogger_t, void *, void *)
typedef struct { const char *name; CALL(init, size_t, size_t, ncclDebugLogger_t, void **); GET_COLL_INFO; CALL(destroy, void *); } ncclTuner_v4_t;
typedef struct { const char *name; TUNER_INIT; GET_COLL_INFO; CALL(finalize, void *); } ncclTuner_v5_t;
typedef struct { const char *name; TUNER_INIT; GET_COLL_INFO; CALL(finalize, void *); void *getChunkSize; } ncclTuner_v6_t;
