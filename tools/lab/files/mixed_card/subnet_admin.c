// SPDX-License-Identifier: GPL-2.0 OR Apache-2.0
/*
 * The subnet administrator (SA) of a subnet with one port. It keeps no records:
 * each answer is the query itself, with the blanks filled in.
 */

#include "card.h"

#include <linux/jhash.h>
#include <rdma/ib_sa.h>

#define SA_STATUS_REQUEST_INVALID 0x0200
#define SA_STATUS_NO_RECORDS 0x0300

#define PACKET_LIFETIME 16 /* 4.096 us << 16, about a quarter second. */
#define IPOIB_QKEY 0x0b1b
#define FIRST_MULTICAST_LID 0xc000
#define MULTICAST_LIDS 0x3fff

/* A value of six bits under the selector "exactly". */
#define EXACTLY(value) (IB_SA_EQ << 6 | (value))

/* The start of an MCMemberRecord. The rest is echoed as it came. */
struct member_record {
	union ib_gid mgid;
	union ib_gid port_gid;
	__be32 qkey;
	__be16 mlid;
	u8 mtu;
	u8 traffic_class;
	__be16 pkey;
	u8 rate;
	u8 packet_lifetime;
} __packed;

static bool is_member(u32 port, __be16 wire_pkey)
{
	u16 partition = be16_to_cpu(wire_pkey) & PKEY_PARTITION;

	return card_find_pkey(port, partition) >= 0 ||
	       card_find_pkey(port, partition | PKEY_FULL_MEMBER) >= 0;
}

/*
 * A limited member is given a path to itself, although it cannot use it. That
 * leaves the refusal to the wire, where tests can watch it.
 */
static u16 get_path(u32 port, ib_sa_comp_mask given, void *record)
{
	const union ib_gid gid = card_ib_gid();
	struct sa_path_rec path = {};

	ib_sa_unpack_path(record, &path);
	if (!(given & IB_SA_PATH_REC_PKEY))
		path.pkey = cpu_to_be16(IB_DEFAULT_PKEY_FULL);
	if (memcmp(&path.sgid, &gid, sizeof(gid)) ||
	    memcmp(&path.dgid, &gid, sizeof(gid)) ||
	    !is_member(port, path.pkey))
		return SA_STATUS_NO_RECORDS;

	path.ib.slid = cpu_to_be16(CARD_LID);
	path.ib.dlid = cpu_to_be16(CARD_LID);
	path.reversible = 1;
	path.numb_path = 0;
	path.mtu_selector = IB_SA_EQ;
	path.mtu = IB_MTU_4096;
	path.rate_selector = IB_SA_EQ;
	path.rate = IB_RATE_56_GBPS;
	path.packet_life_time_selector = IB_SA_EQ;
	path.packet_life_time = PACKET_LIFETIME;
	ib_sa_pack_path(&path, record);
	return IB_MGMT_MAD_STATUS_SUCCESS;
}

/* Every group exists in each of the port's partitions. LIDs may collide. */
static u16 join_group(u32 port, ib_sa_comp_mask given, void *record)
{
	struct member_record *member = record;
	u32 hash = jhash(&member->mgid, sizeof(member->mgid), 0);

	if (member->mgid.raw[0] != 0xff || !is_member(port, member->pkey))
		return SA_STATUS_REQUEST_INVALID;

	if (!(given & IB_SA_MCMEMBER_REC_QKEY))
		member->qkey = cpu_to_be32(IPOIB_QKEY);
	member->mlid = cpu_to_be16(FIRST_MULTICAST_LID + hash % MULTICAST_LIDS);
	member->mtu = EXACTLY(IB_MTU_2048);
	member->rate = EXACTLY(IB_RATE_10_GBPS);
	member->packet_lifetime = EXACTLY(PACKET_LIFETIME);
	return IB_MGMT_MAD_STATUS_SUCCESS;
}

static u16 get_class_info(void *record)
{
	struct ib_class_port_info *info = record;

	memset(info, 0, sizeof(*info));
	info->base_version = IB_MGMT_BASE_VERSION;
	info->class_version = IB_SA_CLASS_VERSION;
	return IB_MGMT_MAD_STATUS_SUCCESS;
}

static u16 serve(u32 port, struct ib_sa_mad *query)
{
	const ib_sa_comp_mask given = query->sa_hdr.comp_mask;
	const u16 attribute = be16_to_cpu(query->mad_hdr.attr_id);
	const u8 method = query->mad_hdr.method;

	if (method == IB_MGMT_METHOD_GET && attribute == IB_SA_ATTR_PATH_REC)
		return get_path(port, given, query->data);
	if (method == IB_MGMT_METHOD_GET &&
	    attribute == IB_SA_ATTR_CLASS_PORTINFO)
		return get_class_info(query->data);
	if (method == IB_MGMT_METHOD_SET &&
	    attribute == IB_SA_ATTR_MC_MEMBER_REC)
		return join_group(port, given, query->data);
	if (method == IB_SA_METHOD_DELETE &&
	    attribute == IB_SA_ATTR_MC_MEMBER_REC)
		return IB_MGMT_MAD_STATUS_SUCCESS;
	return IB_MGMT_MAD_STATUS_UNSUPPORTED_METHOD_ATTRIB;
}

/* Turns a query into its answer. False if the MAD is not a query for the SA. */
bool card_answer_sa(u32 port, struct ib_mad *mad)
{
	struct ib_mad_hdr *header = &mad->mad_hdr;

	if (header->mgmt_class != IB_MGMT_CLASS_SUBN_ADM ||
	    header->method & IB_MGMT_METHOD_RESP)
		return false;

	header->status = cpu_to_be16(serve(port, (struct ib_sa_mad *)mad));
	/* Set has no response of its own. */
	if (header->method == IB_MGMT_METHOD_SET)
		header->method = IB_MGMT_METHOD_GET;
	header->method |= IB_MGMT_METHOD_RESP;
	return true;
}
